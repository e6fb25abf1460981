//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
	"playpen/provisioning/site"
)

// ErrTimedOut says that a command was killed because it ran past its Timeout.
var ErrTimedOut = errors.New("timed out")

// A Command is one program to run in a sandbox.
type Command struct {
	Args []string
	// Env is added to a small fixed environment. Nothing is inherited.
	Env     map[string]string
	Timeout time.Duration
	// InputSize is how much of the disk the command's own files take. That does not count against the limit.
	InputSize int64
	// A stream that is nil becomes /dev/null. The others stay the caller's to close.
	Stdin, Stdout, Stderr *os.File
}

// An Exit is how a command ended.
type Exit struct {
	// Status is as in a shell: 126 or 127 if it could not be started, 128+N for signal N.
	Status int
	// Reason explains a status that the command did not choose.
	Reason string
}

// A Result is what is known of a command once its processes are dead.
type Result struct {
	// Exit is set only if Exec returned no error.
	Exit
	Denied []job.Denial
	Limits job.Enforcement
}

// Exec runs a command, and returns when it and all its descendants are dead. If the command did not end by itself,
// the error is a *limit.Breach, ErrTimedOut, the cause of ctx, or the reason why the sandbox failed.
//
// A sandbox takes only one command, because its supervisor and its proxy end with that command.
func (s *Sandbox) Exec(ctx context.Context, c Command) (Result, error) {
	result := Result{Limits: s.guard.Means}
	if s.used {
		return result, errors.New("the sandbox has run a command already")
	}
	s.used = true
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return result, err
	}
	defer null.Close()
	stderr := cmp.Or(c.Stderr, null)
	command := launch{Args: c.Args, Env: s.variables(c.Env)}
	command.streams = []*os.File{cmp.Or(c.Stdin, null), cmp.Or(c.Stdout, null), stderr}
	// A workspace's home may be in any state, and PYTHONPATH leads to the set too, so the command runs all the same.
	if err := s.addStartupFiles(); err != nil {
		s.logf("a script that sets PYTHONPATH may lose its wheel set: %v", err)
	}
	command.FileSize, err = s.guard.Measure([]string{s.spec.Work, s.spec.Home, s.spec.Temp}, c.InputSize)
	if err != nil {
		return result, err
	}
	if s.proxy != nil {
		s.proxy.SetNotices(stderr)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, c.Timeout, ErrTimedOut)
	defer cancel()
	result.Exit, err = s.runWithinLimits(ctx, command, stderr)
	if s.proxy != nil {
		result.Denied = s.proxy.Close()
	}
	return result, err
}

// runWithinLimits runs the command, and kills it when it passes a limit or ctx ends.
func (s *Sandbox) runWithinLimits(parent context.Context, command launch, stderr io.Writer) (Exit, error) {
	ctx, stop := context.WithCancelCause(parent)
	if ctx.Err() != nil {
		s.supervisor.kill()
	}
	unwatch := context.AfterFunc(ctx, s.supervisor.kill)
	var watching sync.WaitGroup
	watching.Go(func() { s.guard.Watch(ctx, stop) })
	exit, killed, err := s.supervisor.run(command, func() {
		if ctx.Err() != nil {
			return
		}
		if breach := s.guard.Check(); breach != nil {
			stop(breach)
		}
	})
	unwatch()
	stop(nil)
	watching.Wait()
	if len(killed) > 0 {
		fmt.Fprintln(stderr, killedNotice(killed))
	}
	if breach, passed := errors.AsType[*limit.Breach](context.Cause(ctx)); passed {
		return Exit{}, breach
	}
	if err != nil {
		return Exit{}, cmp.Or(context.Cause(parent), err)
	}
	return exit, nil
}

// variables returns the image's variables, then Playpen's over those, then the command's own.
func (s *Sandbox) variables(own map[string]string) map[string]string {
	spec, env := s.spec, map[string]string{}
	maps.Copy(env, spec.Env)
	wheels := WheelsDir
	if spec.Unconfined {
		wheels = spec.Wheels
		env["HOME"], env["PATH"] = spec.Home, spec.Home+"/.local/bin:"+spec.commands(wheels)
		env["USER"] = strconv.Itoa(os.Getuid())
		if me, err := user.Current(); err == nil {
			env["USER"] = me.Username
		}
	} else {
		maps.Copy(env, s.proxy.Env())
	}
	offline := !spec.Unconfined && spec.Network.IsZero()
	if spec.Wheels == "" {
		if offline {
			env["PIP_RETRIES"] = "0"
		}
		maps.Copy(env, own)
		return env
	}
	env["PIP_FIND_LINKS"] = (&url.URL{Scheme: "file", Path: wheels + "/" + site.Wheels}).String()
	if spec.Unconfined {
		env[site.Variable] = wheels
	} else if offline {
		env["PIP_NO_INDEX"] = "1"
	}
	maps.Copy(env, own)
	env["PYTHONPATH"] = strings.TrimSuffix(wheels+"/"+site.Hook+":"+env["PYTHONPATH"], ":")
	return env
}

// addStartupFiles lets each Python find the wheel set, if there is one, whatever becomes of PYTHONPATH.
func (s *Sandbox) addStartupFiles() error {
	if s.spec.Wheels == "" {
		return nil
	}
	home, err := os.OpenRoot(s.spec.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	chown := func(name string) error { return Chown(filepath.Join(s.spec.Home, name)) }
	for _, python := range site.Pythons(cmp.Or(s.spec.Root, "/")) {
		if err := site.AddToHome(home, python, chown); err != nil {
			return err
		}
	}
	return nil
}
