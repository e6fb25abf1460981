package terminal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/source"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// Start makes a workspace live, and returns when its sandbox is ready and has any folder that is named in from.
func (s Session) Start(ctx context.Context, r client.Request, from string) error {
	run, err := source.Start(ctx, s.Client, r, from, s.Note)
	if err != nil {
		return err
	}
	started := map[string]any{"name": run.Workspace.Name, "machine": run.Machine, "live": true, "id": run.ID}
	if s.AsJSON {
		return s.JSON(started)
	}
	s.Say("the workspace %s is live on %s", run.Workspace.Name, run.Machine)
	return nil
}

// runQuietly runs a job that prints nothing of its own, and returns an error unless it has succeeded.
func (s Session) runQuietly(ctx context.Context, r client.Request) (*client.Result, error) {
	d, err := s.Client.Prepare(ctx, r)
	if err != nil {
		return nil, err
	}
	s.SayFew(d.Notes, "others are left out too")
	f, err := s.Client.Submit(ctx, d, s.Note)
	d.Close()
	if err != nil {
		return nil, err
	}
	result := f.Attend(ctx)
	s.Client.Deliver(ctx, result, r.Destination)
	s.sayLosses(result.Run)
	return result, result.Failure()
}

func (s Session) sayLosses(run job.Run) {
	if run.Outcome.Restarted != "" {
		s.Note(client.LossNote(run))
	}
}

// Copy copies a file or a folder into a workspace, or else out of it to dest.
func (s Session) Copy(ctx context.Context, r client.Request, dest string) error {
	result, err := s.runQuietly(ctx, r)
	if err == nil && r.Live.Action == job.ActionGet {
		stdout := console.JobOutput(s.Stdout)
		err = client.SaveCopy(ctx, s.Client, result, dest, stdout)
		stdout.Close()
		s.sayRenamed(result.Run.ID, result.Outputs)
	}
	if err != nil || !s.AsJSON {
		return err
	}
	return s.JSON(result.Report())
}

// Forward listens at a port of this computer's loopback, and passes each connection to the workspace until ctx ends.
func (s Session) Forward(ctx context.Context, r client.Request, localPort uint16) error {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(localPort)})
	if errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, syscall.EACCES) {
		return fmt.Errorf("cannot listen on port %d of this computer: %w; give another as LOCAL:%d, or 0:%[3]d for any",
			localPort, errors.Unwrap(errors.Unwrap(err)), r.Live.Port)
	} else if err != nil {
		return err
	}
	defer l.Close()
	stream, err := client.OpenStream(ctx, s.Client, r, io.Discard, s.Note)
	if err != nil {
		return err
	}
	go stream.Forward(l, s.Note)
	s.Say("forwarding to port %d of %s until you interrupt it; what it serves comes from the sandbox, so do not trust it",
		r.Live.Port, r.Workspace)
	address := l.Addr().String()
	if err = s.Report(map[string]string{"address": address, "id": stream.ID}, "%s", address); err == nil {
		select {
		case <-ctx.Done():
		case <-stream.Ended():
		}
	}
	l.Close()
	run, endErr := stream.End()
	s.sayLosses(run)
	switch {
	case ctx.Err() != nil:
		return console.Exit(console.ExitInterrupted, nil)
	case err != nil || endErr != nil:
		return cmp.Or(err, endErr)
	}
	reason := cmp.Or(run.Outcome.Error, "the connection to "+run.Machine+" was cut; run this again")
	return errors.New("forwarding has ended: " + text.Line(reason))
}
