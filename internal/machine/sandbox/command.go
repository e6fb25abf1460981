//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// ErrTimedOut says that a command was killed because it ran past its Timeout.
var ErrTimedOut = errors.New("timed out")

// An Invocation says which program to start, and how.
type Invocation struct {
	Args []string
	// Otherwise is the program to use if the first of Args is not installed.
	Otherwise string
	// Exact says that a person typed Args, so that a path in it is never looked for elsewhere.
	Exact bool
	// Env is added to a small fixed environment. Nothing is inherited.
	Env map[string]string
	// Dir is the folder to start in. One that is relative starts at the working folder.
	Dir string
	// Terminal says that stdin is a terminal, which becomes the controlling one.
	Terminal bool
}

// A Command is one program to run in a sandbox.
type Command struct {
	Invocation
	// Timeout is zero for none.
	Timeout time.Duration
	// InputSize is how much of the disk the command's own files take. That does not count against the limit.
	InputSize int64
	// WorkSize, unless it is zero, is what the working folder takes of the disk. That saves measuring it.
	WorkSize int64
	// A stream that is nil becomes /dev/null. The others, and Extra as descriptor 3, stay the caller's to close.
	Stdin, Stdout, Stderr, Extra *os.File
}

// An Exit is how a command ended.
type Exit struct {
	// Status is as in a shell: 126 or 127 if it could not be started, 128+N for signal N.
	Status int
	// Reason explains a status that the command did not choose.
	Reason string
}

// A Result is what is known of a command once it has ended.
type Result struct {
	// Exit is set only if Exec returned no error.
	Exit
	// Tag marks the processes that the command has left in a live sandbox.
	Tag Tag
}

// WithTimeout returns a context that ends with ErrTimedOut after that time, unless it is zero.
func WithTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, timeout, ErrTimedOut)
}

// Exec runs a command until it ends. If it did not end by itself, it is killed with all its descendants, and the error
// is a *limit.Breach, ErrTimedOut, the cause of ctx, or the reason why the sandbox failed.
//
// In a live sandbox, commands run side by side and what they start lives on. Any other ends with its one command.
func (s *Sandbox) Exec(ctx context.Context, c Command) (Result, error) {
	ctx, cancel := WithTimeout(ctx, c.Timeout)
	defer cancel()
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	p, err := s.Start(c)
	if err != nil {
		return Result{}, err
	}
	result := Result{Tag: p.Tag}
	select {
	case <-p.Done():
		result.Exit = p.Exit()
	case <-ctx.Done():
		err = context.Cause(ctx)
	case <-s.Done():
		err = context.Cause(s.life)
	}
	if s.spec.Live {
		if err != nil {
			s.Kill(p.Tag, 0)
		}
		return result, cmp.Or(s.Check(), err)
	}
	return result, s.finish(ctx, p, err, c.Stderr)
}

// finish ends a sandbox after its only command, which has failed with cause unless that is nil.
// When it returns, every process is dead.
func (s *Sandbox) finish(ctx context.Context, p *Process, cause error, stderr io.Writer) error {
	empty := false
	if cause == nil {
		var killed []string
		if killed, empty = s.awaitRemaining(ctx, p); len(killed) > 0 {
			defer fmt.Fprintln(stderr, killedNotice(killed))
		}
		cause = s.Check()
	}
	s.stop(errUsed)
	if !empty {
		s.supervisor.destroy()
	}
	return cause
}

// Start starts a command and returns. The Timeout only says whether the command is meant to stay.
func (s *Sandbox) Start(c Command) (*Process, error) {
	if !s.spec.Live {
		if err := s.beginWatching(c.InputSize, c.WorkSize); err != nil {
			return nil, err
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	files := []*os.File{cmp.Or(c.Stdin, null), cmp.Or(c.Stdout, null), cmp.Or(c.Stderr, null)}
	if c.Extra != nil {
		files = append(files, c.Extra)
	}
	p := s.children.add(c)
	command := launch{Invocation: c.Invocation, Tag: p.Tag, FileSize: s.fileSize}
	command.FileSizeNow = s.guard.FileSizeNow(s.fileSize)
	command.Env, command.Dir = s.spec.variables(s.proxy, c.Env), s.spec.resolve(c.Dir)
	defer s.endUnlessAnswered().Stop()
	if err := s.supervisor.launch(command, files); err != nil {
		s.died(err)
	}
	select {
	case <-p.started:
		return p, nil
	case <-s.Done():
		return nil, context.Cause(s.life)
	}
}
