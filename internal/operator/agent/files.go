package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"playpen/internal/operator/client"
	"playpen/internal/operator/source"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// useFiles carries out a job that only uses files.
func (s *Session) useFiles(ctx context.Context, r client.Request) (*client.Result, error) {
	result, err := s.Run(ctx, r)
	if err == nil {
		err = result.FileFailure()
	}
	return result, err
}

func (s *Session) usePath(
	ctx context.Context, action job.Action, path string, stdin []byte, answer *Answer,
) (result *client.Result, _ error) {
	if strings.TrimSpace(path) == "" {
		return nil, errors.New("the path is empty; name a file, such as pkg/a.py")
	}
	err := s.use(ctx, answer, func() (err error) {
		if err := s.makeIfPlain(ctx); err != nil {
			return err
		}
		r := s.request(action, path)
		r.StdinFile, r.Stdin = "-", bytes.NewReader(stdin)
		result, err = s.useFiles(ctx, r)
		return err
	})
	return result, err
}

// makeIfPlain makes a workspace that cannot be live. Only a script can do that.
func (s *Session) makeIfPlain(ctx context.Context) error {
	if !s.Plain || s.Begun {
		return nil
	}
	r := client.Request{Policy: s.Policy, Workspace: s.Workspace, Destination: client.Destination{Nowhere: true}}
	result, err := Block{Code: "true", Language: "sh", Filename: job.UnnamedShellBlock}.Run(ctx, s.Call, r)
	s.Begun = err == nil && result.Run.Machine != ""
	return err
}

// ReadFile returns a file of the workspace, of at most job.MaxReadSize bytes.
func (s *Session) ReadFile(ctx context.Context, path string, answer *Answer) ([]byte, error) {
	result, err := s.usePath(ctx, job.ActionRead, path, nil, answer)
	if failure, ok := errors.AsType[*client.FileError](err); ok && failure.Errno == "EFBIG" {
		err = fmt.Errorf("%w; for a file over %s, use code instead", err, text.Size(job.MaxReadSize))
	}
	if err != nil {
		return nil, err
	}
	return s.Client.ReadOutput(ctx, result)
}

// WriteFile makes or replaces a file of the workspace. One that is there keeps its mode.
func (s *Session) WriteFile(ctx context.Context, path string, content []byte, answer *Answer) error {
	if len(content) > job.MaxReadSize {
		return fmt.Errorf("the file would be over the limit of %s; write it with code", text.Size(job.MaxReadSize))
	}
	_, err := s.usePath(ctx, job.ActionWrite, path, content, answer)
	return err
}

// EditFile makes an edit, and returns how many places it has changed.
func (s *Session) EditFile(ctx context.Context, path string, e Edit, answer *Answer) (places int, _ error) {
	content, err := s.ReadFile(ctx, path, answer)
	if err != nil {
		return 0, err
	}
	edited, places, err := e.apply(string(content))
	if err != nil {
		return 0, err
	}
	return places, s.WriteFile(ctx, path, []byte(edited), answer)
}

// Diff returns the workspace's changes to its Source. It has no effect on what `playpen apply` writes.
func (s *Session) Diff(ctx context.Context, answer *Answer) (patch string, _ error) {
	err := s.use(ctx, answer, func() error {
		ctx, cancel := s.limit(ctx, job.DefaultTimeout)
		defer cancel()
		from, err := source.Open(ctx, s.Client, s.request("", ""), func(line string) { answer.Note("%s", line) })
		if err != nil {
			return err
		}
		defer from.Close()
		d, err := from.Diff(ctx)
		if err == nil {
			patch, err = d.Text(ctx, true)
		}
		return err
	})
	return patch, err
}
