package terminal

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/bucket"
)

// The exit statuses of reproduce, which are those of diff.
const (
	exitDiffers    = 1
	ExitCannotTell = 2
)

// Reproduce runs the same bytes as the run of that name, and says which outputs differ.
func (s Session) Reproduce(ctx context.Context, name string, how client.Repeat) error {
	r := client.Reproduction{Differences: []client.Difference{}}
	err := s.Client.Home.CheckSetUp()
	var before job.Run
	if err == nil {
		before, err = s.Client.Find(name)
	}
	if err == nil {
		err = r.Run(ctx, s.Client, before, how, s.Note)
	}
	if r.Skipped > 0 {
		s.Say("%s skipped, and so not compared; see `playpen show %s`", text.Count(r.Skipped, "file"), r.ID)
	}
	if err != nil {
		r.Error = err.Error()
	}
	switch {
	case s.AsJSON:
		err = errors.Join(err, s.JSON(r))
	case r.Identical:
		err = s.Print("run %s on %s is identical to %s: the exit status, both logs and %s",
			r.ID, r.Machine, r.Original, text.Count(r.Compared, "output"))
	case err == nil:
		err = s.Table(describeDifferences(r))
		s.Say("run %s on %s differs from %s; see `playpen logs ID` and `playpen get ID` of each", r.ID, r.Machine, r.Original)
	}
	if err == nil && !r.Identical {
		return console.Exit(exitDiffers, nil)
	}
	return err
}

func describeDifferences(r client.Reproduction) (rows table) {
	for _, d := range r.Differences {
		detail := text.Size(d.Before.Size) + ", now " + text.Size(d.After.Size)
		switch {
		case d.What == "outcome":
			detail = fmt.Sprintf("%s (%d), now %s (%d)", r.Before.State, r.Before.ExitCode, r.After.State, r.After.ExitCode)
		case d.Change != "changed":
			detail = text.Size(d.Before.Size + d.After.Size)
		}
		rows.add(d.Change, strings.TrimSuffix(d.What+" "+d.Path, " "), detail)
	}
	return rows
}

// Verify checks a run's receipt. If exportDir is set, it then writes the proof there.
func (s Session) Verify(ctx context.Context, run job.Run, exportDir string, withVariables bool) error {
	verdict := struct {
		ID       string      `json:"id"`
		Verified bool        `json:"verified"`
		Error    string      `json:"error"`
		Receipt  job.Receipt `json:"receipt,omitzero"`
		LeftOut  bool        `json:"results_left_out,omitempty"`
	}{ID: run.ID}
	proof, err := client.Verify(ctx, s.Client, run)
	if err != nil {
		verdict.Error = err.Error()
		err = fmt.Errorf("run %s does not verify: %w", run.ID, err)
		if s.AsJSON {
			err = errors.Join(err, s.JSON(verdict))
		}
		return err
	}
	if exportDir != "" {
		if err := proof.Export(ctx, exportDir, withVariables); err != nil {
			return fmt.Errorf("%w; export to a new folder", err)
		}
		if proof.HasVariables && !withVariables {
			s.Say("left out job.json, which holds the values of --env; add --with-env to export it too")
		}
	}
	verdict.Verified, verdict.Receipt, verdict.LeftOut = true, proof.Receipt, proof.LeftOut
	if proof.LeftOut {
		return s.Report(verdict, "run %s verified: the signed job and the receipt match; %v", run.ID, bucket.ErrLeftOut)
	}
	return s.Report(verdict, "run %s verified: the signed job, the receipt, both logs and %s match",
		run.ID, text.Count(len(proof.Results.Outputs), "output"))
}
