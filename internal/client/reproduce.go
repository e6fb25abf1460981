package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"playpen/internal/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/tree"
)

// Repack returns what was signed for an earlier run, ready to sign again, and where it
// was to run. Arguments from a machine's keyboard are not in it. Hold the share first.
func (c Client) Repack(ctx context.Context, run job.Run, trusted []signing.PublicKey) (*Pack, job.Place, error) {
	bundle, err := c.checkStatement(run, trusted)
	if err != nil {
		return nil, job.Place{}, fmt.Errorf("the signed job: %w", err)
	}
	var j job.Job
	if run.Keyboard {
		var v signing.Verified[job.Script]
		v, err = signing.Verify[job.Script](bundle, trusted...)
		j = job.Job{Place: job.Place{Machine: run.Machine}, Script: run.Script, Program: v.Predicate().Program}
	} else {
		var v signing.Verified[job.Job]
		v, err = signing.Verify[job.Job](bundle, trusted...)
		j = v.Predicate()
	}
	if err != nil {
		return nil, j.Place, err
	}
	p := &Pack{Program: j.Program, script: j.Script, stdin: j.Stdin}
	if p.Index, err = tree.Read(ctx, c.Share.Blobs(), j.Index); err == nil {
		err = c.checkPresent(p)
	}
	if errors.As(err, new(*storage.MissingError)) || errors.As(err, new(*storage.CorruptError)) {
		err = fmt.Errorf("its input is no longer whole in the share: %w; run the files again with `playpen run`", err)
	}
	return p, j.Place, err
}

// checkPresent leaves the hashing to the machine, which does it anyway.
func (c Client) checkPresent(p *Pack) error {
	for _, e := range append([]tree.Entry{{Path: "stdin", Content: p.stdin}}, p.Index.Entries()...) {
		if e.Content.Size == 0 {
			continue
		}
		if _, err := os.Lstat(c.Share.Blobs().Path(e.Content.Digest)); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%s: %w", e.Path, &storage.MissingError{Ref: e.Content})
		} else if err != nil {
			return err
		}
	}
	return nil
}

// A Difference is something that two runs did not produce alike.
type Difference struct {
	// What is "outcome", "stdout", "stderr", or "output", which has a Path.
	What string `json:"what"`
	Path string `json:"path,omitempty"`
	// Change is "changed", or for an output "added" or "missing".
	Change string      `json:"change"`
	Before storage.Ref `json:"before,omitzero"`
	After  storage.Ref `json:"after,omitzero"`
}

// Compare says how the second of two runs differs from the first, by their digests. Both must have delivered.
func Compare(before, after job.Run, old, now job.Results) []Difference {
	differences := []Difference{}
	if a, b := before.Reported, after.Reported; a.State != b.State || a.ExitCode != b.ExitCode {
		differences = append(differences, Difference{What: "outcome", Change: "changed"})
	}
	for _, stream := range job.Streams {
		if a, b := before.Logs[stream], after.Logs[stream]; a != b {
			differences = append(differences, Difference{What: stream.String(), Change: "changed", Before: a, After: b})
		}
	}
	outputs := map[string]Difference{}
	for _, o := range old.Outputs {
		outputs[o.Path] = Difference{What: "output", Path: o.Path, Change: "missing", Before: o.Ref}
	}
	for _, o := range now.Outputs {
		d, known := outputs[o.Path]
		if d.What, d.Path, d.Change, d.After = "output", o.Path, "added", o.Ref; known {
			d.Change = "changed"
		}
		outputs[o.Path] = d
	}
	for _, path := range slices.Sorted(maps.Keys(outputs)) {
		if d := outputs[path]; d.Before != d.After {
			differences = append(differences, d)
		}
	}
	return differences
}
