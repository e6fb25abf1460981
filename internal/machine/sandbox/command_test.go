//go:build linux

package sandbox

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
)

func TestMain(m *testing.M) {
	Init()
	os.Exit(m.Run())
}

func newSandbox(t *testing.T, spec Spec) *Sandbox {
	spec.Folders = Folders{Work: t.TempDir(), Home: t.TempDir(), Temp: t.TempDir()}
	check(t, errors.Join(Chown(spec.Work), Chown(spec.Home), Chown(spec.Temp)))
	// A Factory with no cgroups leaves those of this machine alone.
	s, err := (&Factory{logf: t.Logf}).New(spec)
	check(t, err)
	t.Cleanup(s.Close)
	return s
}

func shell(script string) Command {
	return Command{Invocation: Invocation{Args: []string{"sh", "-c", script}}, Timeout: time.Minute}
}

func TestCommandBringsItsOwnStreamsAndVariables(t *testing.T) {
	for _, unconfined := range []bool{false, true} {
		s := newSandbox(t, Spec{Unconfined: unconfined})
		dir := t.TempDir()
		check(t, os.WriteFile(dir+"/in", []byte("typed\n"), 0o600))
		c := shell(`read line; echo $line $A; echo warned >&2; exit 3`)
		c.Env = map[string]string{"A": "given"}
		for name, stream := range map[string]**os.File{"in": &c.Stdin, "out": &c.Stdout, "err": &c.Stderr} {
			f, err := os.OpenFile(dir+"/"+name, os.O_RDWR|os.O_CREATE, 0o600)
			check(t, err)
			defer f.Close()
			*stream = f
		}
		result, err := s.Exec(t.Context(), c)
		check(t, err)
		stdout, _ := os.ReadFile(dir + "/out")
		stderr, _ := os.ReadFile(dir + "/err")
		if result.Status != 3 || string(stdout) != "typed given\n" || string(stderr) != "warned\n" {
			t.Errorf("unconfined %t: %+v, stdout %q, stderr %q", unconfined, result, stdout, stderr)
		}
		if _, err := s.Exec(t.Context(), shell("true")); err == nil {
			t.Error("a second command was accepted")
		}
	}
}

func TestCommandInheritsOnlyItsThreeStreams(t *testing.T) {
	for _, unconfined := range []bool{false, true} {
		c := shell(`for fd in $(seq 3 40); do [ -e /proc/$$/fd/$fd ] && exit $fd; done; exit 0`)
		result, err := newSandbox(t, Spec{Unconfined: unconfined}).Exec(t.Context(), c)
		if err != nil || result.Status != 0 {
			t.Errorf("unconfined %t: descriptor %d is open (%v)", unconfined, result.Status, err)
		}
	}
}

func TestExecSaysWhyItKilledACommand(t *testing.T) {
	slow := shell("sleep 600")
	slow.Timeout = 10 * time.Millisecond
	if _, err := newSandbox(t, Spec{}).Exec(t.Context(), slow); !errors.Is(err, ErrTimedOut) {
		t.Errorf("after its timeout: %v", err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(os.ErrClosed)
	if _, err := newSandbox(t, Spec{}).Exec(ctx, shell("sleep 600")); !errors.Is(err, os.ErrClosed) {
		t.Errorf("when it was cancelled: %v", err)
	}
	small := newSandbox(t, Spec{Resources: job.Resources{Disk: 1 << 20}})
	_, err := small.Exec(t.Context(), shell("head -c 900000 /dev/urandom | tee a >b"))
	if breach, ok := errors.AsType[*limit.Breach](err); !ok || breach.Outcome.State != job.OutOfDisk {
		t.Errorf("over its disk limit: %v", err)
	}
}
