package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"playpen/internal/client"
	"playpen/internal/client/ignore"
	"playpen/internal/text"
)

const (
	// maxReply is more than the report of a run that reaches every stated limit.
	maxReply = 128 << 20
	// hostPatience bounds a call that runs no job.
	hostPatience = 30 * time.Second
	// runPatience is the time beyond a job's timeout that queueing and transfers may take.
	runPatience = 15 * time.Minute
	// stopPatience is how long the program has to cancel its job.
	stopPatience = 10 * time.Second
)

// A report is what `run --json` and `show --json` print.
type report struct {
	client.Report
	Denied []struct{ Target string } `json:"denied"`
	// leftOut is what was not sent of the folders that the model named.
	leftOut ignore.LeftOut
}

// call runs the program in dir and decodes what it prints into reply, even if it fails.
func (s *server) call(ctx context.Context, limit time.Duration, dir string, reply any, args ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("gave up after %s; see `playpen machines`", text.Duration(limit)))
	defer cancel()
	var stdout, stderr capped
	cmd := exec.CommandContext(ctx, s.Program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), "PLAYPEN_HOME="+s.Home), &stdout, &stderr
	// It must miss a signal to our group: ours would be its second, which ends it before the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, stopPatience
	err := cmd.Run()
	undecoded := json.Unmarshal(stdout.buf.Bytes(), reply)
	words := strings.TrimPrefix(strings.TrimSpace(stderr.buf.String()), "playpen: ")
	switch {
	case err == nil:
		return undecoded
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case words != "":
		return errors.New(text.Clip(words, 2000))
	}
	return err
}

type capped struct{ buf bytes.Buffer }

func (c *capped) Write(p []byte) (int, error) {
	if c.buf.Len()+len(p) > maxReply {
		return 0, fmt.Errorf("playpen printed more than %s", text.Size(maxReply))
	}
	return c.buf.Write(p)
}

func (s *server) runFlags() []string {
	return append(slices.Clone(s.Flags), "--timeout="+text.Duration(s.Timeout))
}

// checkFlags finds a mistake while the operator is looking, and not at the model's first call.
func (s *server) checkFlags(ctx context.Context) error {
	return s.call(ctx, hostPatience, "", new(any), slices.Concat([]string{"run", "--json", "--dry-run", "--lang=sh"}, s.runFlags(), []string{"-"})...)
}

// workspaceState returns "open", "destroyed", or "" if there is none.
func (s *server) workspaceState(ctx context.Context) (string, error) {
	var all []struct{ Name, State string }
	err := s.call(ctx, hostPatience, "", &all, "workspaces", "--json")
	for _, w := range all {
		if w.Name == s.workspace {
			return w.State, nil
		}
	}
	return "", err
}

// removeWorkspace needs the turn.
func (s *server) removeWorkspace(ctx context.Context) error {
	if !s.used {
		return nil
	}
	if err := s.call(ctx, hostPatience, "", new(any), "workspaces", "remove", "--json", s.workspace); err != nil {
		if state, listErr := s.workspaceState(ctx); state != "" || listErr != nil {
			return fmt.Errorf("cannot remove the workspace %s: %w", s.workspace, err)
		}
	}
	s.used, s.begun = false, false
	return nil
}
