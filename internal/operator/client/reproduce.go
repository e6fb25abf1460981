package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Repeat says how an earlier run is to be run again.
type Repeat struct {
	// Only Local, On and Wait count. With neither of the first two it goes where the first run was asked to go.
	Policy
	// SignArgs accepts the arguments that a machine says were typed at its keyboard.
	SignArgs bool
}

// submit queues the same bytes as an earlier run had. It tells note what will differ or surprise.
func (how Repeat) submit(ctx context.Context, c *Client, run job.Run, note func(string)) (*Follower, error) {
	// A hostile machine may have chosen them, and a signature would make them count on any other.
	if len(run.UnsignedArgs) > 0 && !how.SignArgs {
		return nil, fmt.Errorf("%s says that it added the unsigned arguments %s; if you trust them, add --sign-args",
			run.Machine, text.Clip(text.Command(run.UnsignedArgs), 2000))
	}
	policy := Policy{Local: how.Local, On: cmp.Or(how.On, run.On), Wait: how.Wait, Unconfined: run.Unconfined}
	d, err := c.draft(ctx, Request{Policy: policy}, func(p *Pack) error { return p.repeat(ctx, c, run) })
	if err != nil {
		return nil, err
	}
	defer d.Close()
	if run.Workspace.IsSet() {
		note("it ran in the workspace " + run.Workspace.Name +
			", whose files at that time were not recorded; it now runs without them")
	}
	if run.Unconfined {
		note("it ran with no sandbox, and does so again")
	}
	return c.Submit(ctx, d, note)
}

// repeat fills p with what was signed for an earlier run, and with the arguments that its machine added.
func (p *Pack) repeat(ctx context.Context, c *Client, run job.Run) error {
	j, _, err := signedJob(c, run)
	if err != nil {
		return fmt.Errorf("the signed job: %w", err)
	}
	p.Program, p.script, p.stdin = j.Program, j.Script, j.Stdin
	// Each secret has added at most one rule, for its own server.
	p.limitsNetwork = j.Network.Internet || len(j.Network.Allow) > len(j.Network.Secrets)
	if err := p.readSecrets(Policy{Secrets: j.Network.Secrets}); err != nil {
		return err
	}
	p.Program.Command = slices.Concat(j.Command, run.UnsignedArgs)
	if p.Index, err = tree.Read(ctx, c.Share.Blobs(), j.Index); err == nil {
		err = p.checkPresent(c.Share.Blobs())
	}
	if storage.IsDamage(err) {
		return fmt.Errorf("some of its input is missing or damaged in the share: %w; "+
			"run the files again with `playpen run`", err)
	} else if err != nil {
		return err
	}
	return p.pinPackages(ctx, c)
}

// checkPresent looks for all of p's content. It leaves the hashing to the machine, which does that anyway.
func (p *Pack) checkPresent(blobs storage.Blobs) error {
	for _, e := range append([]tree.Entry{{Path: "stdin", Content: p.stdin}}, p.Index.Entries()...) {
		if e.Content.Size == 0 {
			continue
		}
		if _, err := os.Lstat(blobs.Path(e.Content.Digest)); errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("%s: %w", e.Path, &storage.MissingError{Ref: e.Content})
		} else if err != nil {
			return err
		}
	}
	return nil
}

// A Reproduction is how a run went that was to give the same results as an earlier one.
type Reproduction struct {
	ID          string       `json:"id"`
	Original    string       `json:"original"`
	Identical   bool         `json:"identical"`
	Differences []Difference `json:"differences"`
	State       job.State    `json:"state"`
	ExitCode    *int         `json:"exit_code"`
	Machine     string       `json:"machine"`
	Error       string       `json:"error"`

	// Before and After are the two runs' outcomes. Compared and Skipped count the outputs that were compared and not.
	Before, After     job.Outcome `json:"-"`
	Compared, Skipped int         `json:"-"`
}

// Run runs the same bytes as before did, and fills in r as far as it gets. Note is told what the user should know.
func (r *Reproduction) Run(ctx context.Context, c *Client, before job.Run, how Repeat, note func(string)) error {
	r.Original = before.ID
	if err := CheckEnded(before); err != nil {
		return err
	}
	if before.Live.Action != "" {
		return fmt.Errorf("run %s depended on the workspace %s as it then was, which was not recorded; "+
			"give the same command again", before.ID, before.Workspace.Name)
	}
	if before.Results.Size == 0 {
		return fmt.Errorf("run %s was %s and delivered nothing to compare with; start it anew with `playpen run`",
			before.ID, before.State)
	}
	old, err := c.Results(ctx, before)
	if err != nil {
		return err
	}
	f, err := how.submit(ctx, c, before, note)
	if err != nil {
		return fmt.Errorf("cannot reproduce run %s: %w", before.ID, err)
	}
	r.ID = f.ID
	result := f.Attend(ctx)
	if err := cmp.Or(result.Err, result.Interrupted); err != nil {
		return err
	}
	after := result.Run
	r.State, r.ExitCode, r.Machine = after.State, &after.Outcome.ExitCode, after.Machine
	if after.Results.Size == 0 || after.State == job.Lost || after.State == job.Cancelled {
		return fmt.Errorf("the new run %s was %s, so there is nothing to compare: %s",
			r.ID, after.State, after.Outcome.Error)
	}
	now, err := c.Results(ctx, after)
	if err != nil {
		return err
	}
	r.Differences = compare(before, after, old, now)
	r.Identical = len(r.Differences) == 0
	r.Before, r.After = before.Reported, after.Reported
	r.Compared, r.Skipped = len(now.Outputs), max(len(old.Skipped), len(now.Skipped))
	return nil
}

// CheckEnded returns an error for a run that is still under way.
func CheckEnded(run job.Run) error {
	if !run.State.Final() {
		return fmt.Errorf("run %s is still %s; wait for it with `playpen logs -f %[1]s`", run.ID, run.State)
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

// compare says how the second of two runs differs from the first, by their digests. Both must have delivered.
func compare(before, after job.Run, old, now job.Results) []Difference {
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
		d := Difference{What: "output", Path: o.Path, Change: "added", After: o.Ref}
		if earlier, known := outputs[o.Path]; known {
			d.Change, d.Before = "changed", earlier.Before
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
