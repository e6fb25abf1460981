package agent

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
)

// BackgroundTimeout ends a background command. It would otherwise keep an abandoned workspace from ever expiring.
const BackgroundTimeout = "24h"

// A Background is a command that runs beside the model's blocks. It is safe for concurrent use.
type Background struct {
	ID, Line string

	reading  sync.Mutex
	follower *client.Follower
}

// StartCommand gives a command line to bash, and does not wait for it.
func (s *Session) StartCommand(ctx context.Context, command string, answer *Answer) (b *Background, _ error) {
	if strings.TrimSpace(command) == "" {
		return nil, errors.New("the command is empty; give a command line")
	}
	r := s.request(job.ActionExec, "")
	// A container may have no bash.
	r.Args = []string{"sh", "-c", `exec "$(command -v bash || echo sh)" -c "$0"`, command}
	r.Detach, r.Merge, r.Timeout = true, true, BackgroundTimeout
	err := s.use(ctx, answer, func() error {
		ctx, cancel := s.limit(ctx, 0)
		defer cancel()
		d, err := s.Client.Prepare(ctx, r)
		if err != nil {
			return err
		}
		defer d.Close()
		f, err := s.Client.Submit(ctx, d, nil)
		if err == nil {
			b = &Background{ID: f.ID, Line: command, follower: f}
		}
		return err
	})
	return b, err
}

// Read waits that long for the command's end. It adds what has been printed since the last call to the answer.
func (b *Background) Read(ctx context.Context, wait time.Duration, answer *Answer) (job.Run, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	_, _ = b.follower.Wait(waiting) // Whatever has ended the wait, the next call tells how the command stands.
	ctx, cancel = context.WithTimeout(ctx, time.Minute)
	defer cancel()
	run, err := b.follower.SoFar(ctx)
	if err != nil {
		return run, err
	}
	output := client.NewReport(run, job.Results{}, b.follower.Logs).Stdout
	b.follower.Logs[job.Stdout] = &client.Excerpt{}
	answer.Add(output)
	if run.Outcome.Error != "" {
		answer.Note("%s", run.Outcome.Error)
	}
	return run, nil
}
