//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox/limit"
)

// killTimeout is how long a command's processes may take to die before the whole sandbox is killed instead.
const killTimeout = 10 * time.Second

// answerTimeout is how long the supervisor may take over a request. It shares the job's processors.
const answerTimeout = time.Minute

var (
	errUsed   = errors.New("the sandbox has run its command")
	errClosed = errors.New("the sandbox was stopped")
)

// Done is closed once the sandbox takes no more commands.
func (s *Sandbox) Done() <-chan struct{} { return s.life.Done() }

// Err says why the sandbox has ended, or is nil while it is there to run a command.
func (s *Sandbox) Err() error { return context.Cause(s.life) }

// End kills every process. Commands that are running fail with cause.
func (s *Sandbox) End(cause error) {
	s.stop(cause)
	s.supervisor.kill()
}

// endUnlessAnswered ends the sandbox unless the timer is stopped in time. A job can hold the supervisor up, by
// stopping a new process before that has executed its program.
func (s *Sandbox) endUnlessAnswered() *time.Timer {
	return time.AfterFunc(answerTimeout, func() {
		s.End(errors.New("the sandbox could no longer start a command, so all of its processes were killed"))
	})
}

// beginWatching notes how the folders look while no process is there, and from then on holds the sandbox to its limits.
func (s *Sandbox) beginWatching(inputSize, workSize int64) (err error) {
	if err := s.Err(); err != nil {
		return err
	}
	// A workspace's home may be in any state, and PYTHONPATH leads to the set too, so commands run all the same.
	if err := addStartupFiles(s.spec); err != nil {
		s.logf("a script that sets PYTHONPATH may lose its wheel set: %v", err)
	}
	folders := []string{s.spec.Work, s.spec.Home, s.spec.Temp}
	if s.spec.Top != "" {
		folders = append(folders, s.spec.Top)
	}
	s.fileSize, err = s.guard.Measure(folders, inputSize, workSize, s.spec.Live)
	if err == nil {
		s.work.Go(func() { s.guard.Watch(s.life, s.End) })
	}
	return err
}

func (s *Sandbox) readReports() {
	for {
		r, err := s.supervisor.next()
		if err != nil {
			s.died(err)
			return
		}
		s.guard.Idle.Store(!s.children.take(r) && s.spec.Live)
	}
}

// died ends a sandbox whose supervisor no longer answers. The kernel may have killed it for passing a limit.
func (s *Sandbox) died(err error) {
	if s.Err() != nil {
		return
	}
	if breach := s.guard.CheckProcesses(); breach != nil {
		s.End(breach)
	}
	s.End(fmt.Errorf("the sandbox died: %w", err))
}

// Check is for the end of a command. It returns a *limit.Breach, and ends the sandbox, if that has passed a limit.
func (s *Sandbox) Check() error {
	if s.Err() == nil {
		if breach := s.guard.Check(); breach != nil {
			s.End(breach)
		}
	}
	if breach, passed := errors.AsType[*limit.Breach](s.Err()); passed {
		return breach
	}
	if s.spec.Live && s.Err() == nil {
		s.findBackground()
	}
	return nil
}

// findBackground notes the processes that no command waits for, so that their loss can be told.
func (s *Sandbox) findBackground() {
	tags, anyLeft := s.children.awaited()
	if !anyLeft {
		return
	}
	isAwaited := func(p limit.Process) bool { return len(tags) > 0 && slices.Contains(tags, p.Tag()) }
	s.children.setBackground(slices.DeleteFunc(s.supervisor.job().Processes(), isAwaited))
}

// Kill kills the processes of one command in a live sandbox, but for the one with the PID except, and waits for them.
func (s *Sandbox) Kill(tag Tag, except int) {
	// A search can miss a process that forks and exits meanwhile, so it takes two empty ones in a row.
	for empty, began := 0, time.Now(); empty < 2 && s.Err() == nil; time.Sleep(time.Millisecond) {
		if time.Since(began) > killTimeout {
			s.End(errors.New("a command could not be killed by itself, so all of the workspace's processes were"))
		}
		doomed := s.supervisor.job().Tagged(tag, except)
		s.children.expectDeaths(doomed)
		for _, p := range doomed {
			p.Signal(unix.SIGKILL)
		}
		empty++
		if len(doomed) > 0 {
			empty = 0
		}
	}
}

// Signal sends a signal to a command's first process alone.
func (s *Sandbox) Signal(to *Process, signal unix.Signal) {
	isOther := func(p limit.Process) bool { return p.PID != to.PID }
	found := slices.DeleteFunc(s.supervisor.job().Processes(), isOther)
	if signal == unix.SIGKILL {
		s.children.expectDeaths(found)
	}
	if len(found) > 0 && s.Err() == nil {
		found[0].Signal(signal)
	}
}

// Losses says which processes have been lost since it was last called, if any. Call it once more after the sandbox
// has ended, for those that went with it.
func (s *Sandbox) Losses() (losses []string) {
	if killed := s.children.takeKilled(); len(killed) > 0 {
		losses = append(losses, "processes were killed ("+listNames(killed)+")")
	}
	if cause := s.Err(); cause != nil {
		if others := s.children.bystanders(); len(others) > 0 {
			losses = append(losses, fmt.Sprintf("all processes were lost (%s): %v", listNames(others), cause))
		}
	}
	return losses
}

// Memory returns about how much memory the sandbox's processes hold, and how much they may.
func (s *Sandbox) Memory() (held, allowed int64) { return s.guard.Memory(), s.guard.Config.Memory }

// CheckRoom says why the sandbox's folders cannot take that many more bytes.
func (s *Sandbox) CheckRoom(bytes int64) error { return s.guard.CheckRoom(bytes) }
