package mcp

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"playpen/internal/operator/agent"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
)

type runInput struct {
	Code     string   `json:"code" jsonschema:"the program; a first line such as '# filename: pkg/a.py' also keeps it under that name"`
	Language string   `json:"language,omitempty" jsonschema:"python (the default), bash or sh"`
	Files    []string `json:"files,omitempty" jsonschema:"the user's files or folders to copy into the workspace first; each keeps its path relative to the allowed folder that holds it. A file that was sent before is sent again only if the user has changed it, or if you deleted it and now name that file rather than its folder"`
}

// runCode answers with an error only if the code did not run. Some clients give up after two errors in a row.
func (s *server) runCode(ctx context.Context, req *request, in runInput) (*reply, any, error) {
	var answer agent.Answer
	result, err := s.run(ctx, req, in, &answer)
	if err != nil {
		answer.AddFailure(err)
		failure := say(answer.Text("", ""))
		failure.IsError = true
		return failure, nil, nil
	}
	answer.AddRun(result, s.Policy)
	images := s.images(result, &answer)
	ended := say(answer.Text(headline(client.Summarise(result.Run))+"\n", "read_output has more"))
	ended.Content = append(ended.Content, images...)
	return ended, nil, nil
}

// run returns a run that has ended, with its outputs in Out.
func (s *server) run(ctx context.Context, req *request, in runInput, answer *agent.Answer) (*client.Result, error) {
	b, err := agent.ParseBlock(in.Code, cmp.Or(strings.TrimSpace(in.Language), "python"))
	if err != nil {
		return nil, err
	}
	release, err := s.takeTurn(ctx, req)
	if err != nil {
		return nil, err
	}
	defer release()
	temp, err := os.MkdirTemp(s.Out, ".run-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(temp) //nolint:errcheck // It holds only copies.

	addFiles := func(c *agent.Copier) error { return s.folders.Copy(ctx, c, in.Files) }
	result, err := s.session.RunBlock(ctx, b, client.Destination{Dir: temp}, addFiles, answer)
	if result != nil && result.Run.ID != "" {
		s.record(client.Summarise(result.Run))
	}
	if err == nil && result.Landing.Dir != "" {
		if err := os.Rename(result.Landing.Dir, filepath.Join(s.Out, result.Run.ID)); err != nil {
			answer.Note("The code ran, but its files cannot be kept: %v. Tell the user.", err)
		}
	}
	return result, err
}

// takeTurn waits until no other tool uses the session.
func (s *server) takeTurn(ctx context.Context, req *request) (release func(), _ error) {
	stop := reportProgress(ctx, req)
	if err := s.turn.Acquire(ctx, 1); err != nil {
		stop()
		return nil, err
	}
	s.used = true
	return func() {
		s.turn.Release(1)
		stop()
	}, nil
}

// useSession carries out a tool in its turn. What do returns comes first in the reply, and then any notes.
func (s *server) useSession(
	ctx context.Context, req *request, do func(*agent.Answer) (*reply, error),
) (*reply, any, error) {
	release, err := s.takeTurn(ctx, req)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	var answer agent.Answer
	result, err := do(&answer)
	if err != nil {
		return nil, nil, errors.New(answer.Explain(err))
	}
	if notes := answer.Text("", ""); notes != "" {
		result.Content = append(result.Content, say(notes).Content...)
	}
	return result, nil, nil
}

// reportProgress keeps a client that asked for it from timing out. Nothing is sent once stop has returned.
func reportProgress(ctx context.Context, req *request) (stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for waited := time.Second; ; waited += time.Second {
			select {
			case <-quit:
				return
			case <-time.After(time.Second):
			}
			_ = req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
				ProgressToken: token, Progress: waited.Seconds(), Message: "not finished after " + text.Duration(waited),
			})
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}
