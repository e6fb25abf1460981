package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/tree"
)

// MaxResultsSize caps the encoded Results.
const MaxResultsSize = tree.MaxIndexSize

const resultsVersion = 1

// Results is the index of a run's outputs. The outputs, one after the other, are
// the same bytes as the pieces, one after the other; the pieces are the objects in
// the bucket. So a large file is many uploads, and many small files are one.
type Results struct {
	Outputs []Output      `json:"outputs"`
	Pieces  []storage.Ref `json:"pieces"`
	Skipped []Skipped     `json:"skipped"`
	Denied  []Denial      `json:"denied,omitempty"`
	// Connections lists those that the host has made, and then those that the machine says that it has.
	Connections []Connection `json:"connections,omitempty"`
	// Value is that of a cell's last expression, or says what a copy found.
	Value *string `json:"value,omitempty"`
	// Deleted names the files that a command in a live workspace has removed. The names are the job's own, and not safe.
	Deleted []string `json:"deleted,omitempty"`
	// Searched is when a live workspace began to look for the outputs, in Unix nanoseconds by the machine's clock.
	// Of two runs that were side by side and have the same output, it tells which has the newer content.
	Searched int64 `json:"searched,omitempty"`
}

// An Output is a file that a job created or changed.
type Output struct {
	Path string `json:"path"`
	storage.Ref
	// EscapedFrom is the name that the job gave it, if that was not safe.
	EscapedFrom string `json:"escaped_from,omitempty"`
	// Executable says that it has an execute bit in its live workspace. It never lands with one.
	Executable bool `json:"executable,omitempty"`
}

// Skipped tells of a file that was not brought back.
type Skipped struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

type storedResults struct {
	Version int `json:"version"`
	Results
}

// Encode returns the stored form.
func (r Results) Encode() ([]byte, error) { return json.Marshal(storedResults{resultsVersion, r}) }

// DecodeResults reads and checks the stored form.
func DecodeResults(data []byte) (Results, error) {
	var stored storedResults
	if err := storage.DecodeVersioned(data, resultsVersion, &stored); err != nil {
		return Results{}, err
	}
	return stored.Results, stored.Validate()
}

// PicturesFirst returns the places of all outputs, with those first whose names are those of pictures.
func (r Results) PicturesFirst() []int {
	var pictures, others []int
	for place, o := range r.Outputs {
		switch strings.ToLower(path.Ext(o.Path)) {
		case ".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf":
			pictures = append(pictures, place)
		default:
			others = append(others, place)
		}
	}
	return append(pictures, others...)
}

// FirstNames returns the names of a few outputs, for lists and for searching.
func (r Results) FirstNames() (names []string) {
	for _, place := range r.PicturesFirst()[:min(len(r.Outputs), 8)] {
		names = append(names, text.Clip(r.Outputs[place].Path, 80))
	}
	return names
}

// Size returns the sum of the outputs' sizes.
func (r Results) Size() (size int64) {
	for _, o := range r.Outputs {
		size += o.Size
	}
	return size
}

// Validate checks the limits, the paths, and that the pieces add up to the outputs.
func (r Results) Validate() error {
	if len(r.Outputs) > MaxOutputs || len(r.Pieces) > MaxPieces {
		return fmt.Errorf("more than %d outputs or %d pieces", MaxOutputs, MaxPieces)
	}
	for _, o := range r.Outputs {
		if err := tree.CheckPath(o.Path); err != nil {
			return fmt.Errorf("output %q: %w", o.Path, err)
		}
		if o.Size < 0 || o.Size > MaxOutputBytes {
			return fmt.Errorf("output %q has a size of %d bytes", o.Path, o.Size)
		}
	}
	size := r.Size()
	if size > MaxOutputBytes {
		return fmt.Errorf("the outputs are over the limit of %d GiB", MaxOutputBytes>>30)
	}
	for _, p := range r.Pieces {
		if p.Size <= 0 || p.Size > MaxPieceSize {
			return fmt.Errorf("a piece has a size of %d bytes", p.Size)
		}
		size -= p.Size
	}
	if size != 0 {
		return errors.New("the pieces do not add up to the outputs")
	}
	return nil
}

// A Receipt is the host's signed word on what was sent to a machine and what came
// back. It does not say that the machine was honest.
type Receipt struct {
	Run     string `json:"run"`
	Machine string `json:"machine"`
	// Reset is left out if Playpen has never reset the machine.
	Reset Reset `json:"reset,omitzero"`

	// Statement is the pin of the job, or of the script if the machine began the run.
	Statement    storage.Digest `json:"statement"`
	Index        storage.Ref    `json:"index"`
	Script       string         `json:"script,omitempty"`
	Command      []string       `json:"command"`
	Workspace    Workspace      `json:"workspace,omitzero"`
	Unconfined   bool           `json:"unconfined,omitempty"`
	Keyboard     bool           `json:"keyboard,omitempty"`
	UnsignedArgs []string       `json:"unsigned_args,omitempty"`
	Live         Live           `json:"live,omitzero"`
	// Interactive says that the run took input that was not signed, through a shell or a forwarded port.
	Interactive bool `json:"interactive,omitempty"`

	Outcome Outcome `json:"outcome"`
	// Late is what the machine reported after the run had been given up as lost.
	Late    Outcome     `json:"late,omitzero"`
	Stdout  storage.Ref `json:"stdout"`
	Stderr  storage.Ref `json:"stderr"`
	Results storage.Ref `json:"results,omitzero"`

	Started  time.Time `json:"started"`
	Finished time.Time `json:"finished"`
}

// Receipt returns the receipt of a run that started and has ended.
func (r Run) Receipt() Receipt {
	receipt := Receipt{
		Run: r.ID, Machine: r.Machine, Reset: r.Reset,
		Statement: r.Statement, Index: r.Index, Script: r.Script, Command: r.Command,
		Workspace: r.Workspace, Unconfined: r.Unconfined, Keyboard: r.Keyboard, UnsignedArgs: r.UnsignedArgs,
		Live: r.Live, Interactive: r.Live.Action.HasStream(),
		Outcome: r.Outcome, Stdout: r.Logs[Stdout], Stderr: r.Logs[Stderr], Results: r.Results,
		Started: r.Started.UTC(), Finished: r.Finished.UTC(),
	}
	if r.Results.Size > 0 && r.Reported != r.Outcome {
		receipt.Late = r.Reported
	}
	return receipt
}

// PredicateType implements signing.Predicate.
func (Receipt) PredicateType() string { return "urn:playpen:receipt:v1" }

// Subjects implements signing.Predicate.
func (r Receipt) Subjects() []signing.Subject {
	subjects := []signing.Subject{{Name: "stdout", Digest: r.Stdout.Digest}, {Name: "stderr", Digest: r.Stderr.Digest}}
	if r.Results.Size > 0 {
		subjects = append(subjects, signing.Subject{Name: "results.json", Digest: r.Results.Digest})
	}
	return subjects
}

// Validate implements signing.Predicate.
func (r Receipt) Validate() error {
	if !IsID(r.Run) || !r.Outcome.State.Final() {
		return errors.New("the receipt is not of a finished run")
	}
	return nil
}
