package delivery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// maxNamed is about how much memory the names of one run's outputs may take. Later ones are numbered.
const maxNamed = 12 << 20

type uploadPhase int

const (
	declaring uploadPhase = iota // The machine sends logs and lists of files, and then its report.
	reported                     // It asks for grants, and then says that it has finished.
)

// An upload is what a machine has declared of a run since it last attached to it.
type upload struct {
	phase   uploadPhase
	names   job.Names
	results job.Results
	// weight is about how much memory the names and results take.
	weight int

	// The report sets the rest.
	encoded []byte
	pieces  []wire.Piece
	logs    job.Logs
	// enclosed has the pieces that came with a whole report, which the host stores itself.
	enclosed map[storage.Ref][]byte
}

// add takes a page of files. From here on, only the safe names are used.
func (u *upload) add(page wire.Page) error {
	outputs, skipped := len(u.results.Outputs)+len(page.Outputs), len(u.results.Skipped)+len(page.Skipped)
	if outputs > job.MaxOutputs || skipped > job.MaxSkipped+1 { // The last skipped file sums up the rest.
		return wire.Final("more than %d outputs or %d skipped files were declared", job.MaxOutputs, job.MaxSkipped)
	}
	for _, f := range page.Outputs {
		if err := u.addOutput(f); err != nil {
			return err
		}
	}
	for _, f := range page.Skipped {
		file := job.Skipped{Path: text.Clip(string(f.Name), 200), Reason: text.Clip(f.Reason, 200)}
		u.results.Skipped = append(u.results.Skipped, file)
		u.weight += 500
	}
	for _, f := range page.Deleted {
		u.addDeleted(string(f.Name))
	}
	u.results.Searched = page.Searched
	return nil
}

// addDeleted passes over a name that does not fit, since no file is lost with it.
func (u *upload) addDeleted(name string) {
	if u.weight > maxNamed || tree.CheckPath(name) != nil {
		return
	}
	encoded, _ := json.Marshal(name)
	u.weight += 50 + len(encoded)
	u.results.Deleted = append(u.results.Deleted, name)
}

func (u *upload) addOutput(f wire.File) (err error) {
	name, output := string(f.Name), job.Output{Ref: f.Content, Executable: f.Executable}
	namesBefore, keep := u.names.Size(), tree.MaxPathBytes
	if u.weight > maxNamed {
		err, keep = errors.New("too many long names"), 40
	} else {
		output.Path, err = u.names.Safe(name)
	}
	if err != nil {
		if len(name) > tree.MaxPathBytes {
			return wire.Final("an output's path is over the limit of %d bytes", tree.MaxPathBytes)
		}
		// Escaping can take a fair name past the limits, and the file's bytes are still wanted.
		if output.Path, err = u.names.Safe(fmt.Sprintf("unnamed-%d", len(u.results.Outputs))); err != nil {
			return wire.Final("%v", err)
		}
	}
	if output.Path != name {
		output.EscapedFrom = text.Clip(name, keep)
	}
	encoded, _ := json.Marshal([]string{output.Path, output.EscapedFrom})
	u.weight += 200 + len(encoded) + u.names.Size() - namesBefore
	u.results.Outputs = append(u.results.Outputs, output)
	return nil
}

// enclose takes the data of a whole report, once that has been validated.
func (u *upload) enclose(data []byte) error {
	if len(data) > wire.MaxWholeReport || int64(len(data)) != u.results.Size() {
		return errNotDeclared
	}
	u.enclosed = map[storage.Ref][]byte{}
	for _, piece := range u.results.Pieces {
		u.enclosed[piece], data = data[:piece.Size], data[piece.Size:]
		if storage.RefOf(u.enclosed[piece]) != piece {
			return errNotDeclared
		}
	}
	return nil
}

// copyEnclosed is the storage.SourceFunc of the pieces that came with the report.
func (u *upload) copyEnclosed(_ context.Context, w io.Writer, piece storage.Ref) error {
	_, err := w.Write(u.enclosed[piece])
	return err
}
