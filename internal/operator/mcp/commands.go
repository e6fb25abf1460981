package mcp

import (
	"context"
	"fmt"
	"time"

	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
)

const (
	// maxCommands leaves most of a workspace's job.MaxCommands free, so that a block never waits behind them.
	maxCommands = 16
	maxWait     = time.Minute
)

type startInput struct {
	Command string `json:"command" jsonschema:"a command line for bash, with no & at its end; it starts in /work"`
}

func (s *server) startCommand(ctx context.Context, req *request, in startInput) (*reply, any, error) {
	return s.useSession(ctx, req, func(answer *agent.Answer) (*reply, error) {
		if s.countUnfinished() >= maxCommands {
			return nil, fmt.Errorf("the limit of %d background commands is reached; stop one first", maxCommands)
		}
		command, err := s.session.StartCommand(ctx, in.Command, answer)
		if err != nil {
			return nil, err
		}
		s.commands.Store(command.ID, command)
		s.record(client.Summary{ID: command.ID, Command: []string{in.Command}, Submitted: time.Now(), State: job.Queued})
		return say(fmt.Sprintf("Run %s: started. Use read_command to see what it prints.", command.ID)), nil
	})
}

func (s *server) countUnfinished() (n int) {
	for id := range s.commands.Range {
		if run, err := s.session.Client.Find(id.(string)); err == nil && !run.State.Final() {
			n++
		}
	}
	return n
}

type readCommandInput struct {
	Run  string  `json:"run" jsonschema:"the ID that start_command gave"`
	Wait float64 `json:"wait,omitempty" jsonschema:"how many seconds to wait for its end first, up to 60"`
}

func (s *server) readCommand(ctx context.Context, req *request, in readCommandInput) (*reply, any, error) {
	command, err := s.findCommand(in.Run)
	if err != nil {
		return nil, nil, err
	}
	defer reportProgress(ctx, req)()
	return s.report(ctx, command, time.Duration(min(max(in.Wait, 0), maxWait.Seconds())*float64(time.Second)))
}

type stopInput struct {
	Run string `json:"run" jsonschema:"the ID that start_command gave"`
}

func (s *server) stopCommand(ctx context.Context, _ *request, in stopInput) (*reply, any, error) {
	command, err := s.findCommand(in.Run)
	if err == nil {
		_, err = s.session.Client.CancelNamed(ctx, command.ID)
	}
	if err != nil {
		return nil, nil, err
	}
	return s.report(ctx, command, 0)
}

func (s *server) findCommand(id string) (*agent.Background, error) {
	command, ok := s.commands.Load(id)
	if !ok {
		return nil, fmt.Errorf("this session has no background command %.40q; give an ID from start_command", id)
	}
	return command.(*agent.Background), nil
}

func (s *server) report(ctx context.Context, command *agent.Background, wait time.Duration) (*reply, any, error) {
	var answer agent.Answer
	run, err := command.Read(ctx, wait, &answer)
	if err != nil {
		return nil, nil, err
	}
	summary := client.Summarise(run)
	summary.Command = []string{command.Line}
	s.record(summary)
	first := headline(summary)
	if !run.State.Final() {
		first = fmt.Sprintf("Run %s: %s", run.ID, run.State)
	}
	return say(answer.Text(first+"\n", "read_output has more")), nil, nil
}
