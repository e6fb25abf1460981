package mcp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"playpen/internal/client/ignore"
	"playpen/internal/job"
	"playpen/internal/text"
)

type runInput struct {
	Code     string   `json:"code" jsonschema:"the program; a first line such as '# filename: pkg/a.py' also keeps it under that name"`
	Language string   `json:"language,omitempty" jsonschema:"python (the default), bash or sh"`
	Files    []string `json:"files,omitempty" jsonschema:"the user's files or folders to copy into the workspace first; each arrives at its path within the folder that it may come from"`
}

func (s *server) runCode(ctx context.Context, req *sdk.CallToolRequest, in runInput) (*sdk.CallToolResult, any, error) {
	b, err := parseBlock(in.Code, in.Language)
	if err != nil {
		return nil, nil, err
	}
	defer reportProgress(ctx, req)()
	release, err := s.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	r, err := s.run(ctx, b, in.Files)
	if err != nil {
		return nil, nil, err
	}
	images, notes := s.images(r)
	result := say(describe(r, slices.Concat(explain(r, slices.Contains(s.Flags, "--net=internet")), notes)))
	result.Content, result.IsError = append(result.Content, images...), r.State != job.Succeeded || r.Dropped
	return result, nil, nil
}

// run returns the report of a run that has ended, with its outputs in Out. It needs the turn.
func (s *server) run(ctx context.Context, b block, files []string) (r report, _ error) {
	temp, err := os.MkdirTemp(s.Out, ".run-")
	if err != nil {
		return r, err
	}
	defer os.RemoveAll(temp) //nolint:errcheck // It holds only copies.
	target, leftOut, err := s.stage(ctx, filepath.Join(temp, "job"), b, files)
	if err != nil {
		return r, err
	}
	s.used = true
	err = s.call(ctx, s.Timeout+runPatience, temp, &r, slices.Concat([]string{"run", "--json", "--workspace=" + s.workspace, "--resume=" + strconv.FormatBool(s.begun)}, s.runFlags(), target)...)
	r.leftOut = leftOut
	s.begun = s.begun || r.Machine != ""
	if job.IsID(r.ID) {
		s.record(r.Summary)
	}
	if r.OutDir != "" {
		if err := os.Rename(r.OutDir, filepath.Join(s.Out, r.ID)); err != nil {
			return r, fmt.Errorf("the code ran, but its files cannot be kept: %w; tell the user", err)
		}
	}
	if r.State == job.Refused {
		if state, listErr := s.workspaceState(ctx); state == "destroyed" || state == "" && s.begun && listErr == nil {
			return r, errors.Join(errors.New(wordsGone), s.removeWorkspace(ctx))
		}
		err = errors.New(r.Error)
	}
	if r.State == job.Refused || r.ExitCode == nil {
		return r, fmt.Errorf(wordsFailure, err)
	}
	return r, nil
}

func (s *server) stage(ctx context.Context, dir string, b block, files []string) (args []string, leftOut ignore.LeftOut, err error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, leftOut, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, leftOut, err
	}
	defer root.Close()
	if leftOut, err = s.folders.stage(ctx, files, root); err == nil {
		args, err = b.stage(root)
	}
	return args, leftOut, err
}

// reportProgress keeps a client that asked for it from timing out. Nothing is sent once stop has returned.
func reportProgress(ctx context.Context, req *sdk.CallToolRequest) (stop func()) {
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
