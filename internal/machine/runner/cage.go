//go:build linux

package runner

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/url"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/egress"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
	"playpen/provisioning/site"
)

// A cage is a sandbox with the guard of its limits and the gate to its network.
type cage struct {
	box    *sandbox.Sandbox
	guard  *limit.Guard
	launch sandbox.Launch
	// gate is nil for an unconfined job. notices is its way into the job's stderr.
	gate    *egress.Gate
	notices *os.File
	logf    func(format string, args ...any)
}

// newCage completes spec with o's limits and network, and builds it.
func (r *runner) newCage(spec sandbox.Spec, o order) (_ *cage, err error) {
	c := &cage{logf: r.Logf}
	if c.guard, err = r.machine.NewGuard(o.Limits.Resources, !o.Unconfined); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	build := sandbox.NewUnconfined
	if !o.Unconfined {
		if c.gate, err = egress.New(o.Network, egress.Machine(r.hostAddresses())); err != nil {
			return nil, err
		}
		build, spec.Listen = sandbox.New, c.gate.Addresses()
	}
	spec.Terms, spec.Hide = c.guard.Terms, r.hidden()
	if c.box, err = build(spec); err != nil {
		return nil, err
	}
	if c.gate != nil {
		if err := c.serveNetwork(spec.Stderr); err != nil {
			return nil, err
		}
	}
	return c, c.guard.Arm(c.box.Job())
}

// assign gives the cage o's command and variables. Input is how much of the disk the job's own files take.
func (c *cage) assign(spec sandbox.Spec, o order, input int64) error {
	if spec.Wheels != "" {
		// A workspace's home may be in any state, and PYTHONPATH leads to the set too, so the job runs all the same.
		if err := addStartupFiles(spec); err != nil {
			c.logf("a script that sets PYTHONPATH may lose its wheel set: %v", err)
		}
	}
	fileSize, err := c.guard.Measure([]string{spec.Work, spec.Home, spec.Temp}, input)
	c.launch = sandbox.Launch{Command: o.Command, Env: c.variables(spec, o), FileSize: fileSize}
	return err
}

// variables returns the image's, then Playpen's over those, then the job's own.
func (c *cage) variables(spec sandbox.Spec, o order) map[string]string {
	env := map[string]string{}
	maps.Copy(env, spec.ImageEnv)
	wheels := spec.Wheels
	if c.gate != nil {
		maps.Copy(env, c.gate.Env())
		wheels = sandbox.WheelsDir
	} else if wheels != "" {
		env[site.Variable] = wheels
	}
	if spec.Wheels != "" {
		env["PIP_FIND_LINKS"] = (&url.URL{Scheme: "file", Path: wheels + "/" + site.Wheels}).String()
	}
	if offline := c.gate != nil && o.Network.IsZero(); offline && spec.Wheels != "" {
		env["PIP_NO_INDEX"] = "1"
	} else if offline {
		env["PIP_RETRIES"] = "0"
	}
	maps.Copy(env, o.Env)
	if spec.Wheels != "" {
		env["PYTHONPATH"] = strings.TrimSuffix(wheels+"/"+site.Hook+":"+env["PYTHONPATH"], ":")
	}
	return env
}

func (c *cage) serveNetwork(stderr *os.File) error {
	sockets, err := c.box.Sockets()
	if err != nil {
		return err
	}
	if stderr == nil {
		return c.gate.Serve(sockets, io.Discard)
	}
	fd, err := unix.FcntlInt(stderr.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.notices = os.NewFile(uintptr(fd), "stderr")
	return c.gate.Serve(sockets, c.notices)
}

// run executes the job until it ends, or ctx does. If it passed a limit, the error is a *limit.Breach.
func (c *cage) run(ctx context.Context) (sandbox.Exit, error) {
	ctx, stop := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	if ctx.Err() != nil {
		c.box.Kill()
	}
	unwatch := context.AfterFunc(ctx, c.box.Kill)
	watching.Go(func() { c.guard.Watch(ctx, stop) })
	exit, err := c.box.Run(c.launch, func() {
		if ctx.Err() == nil {
			if breach := c.guard.Check(); breach != nil {
				stop(breach)
			}
		}
	})
	unwatch()
	stop(nil)
	watching.Wait()
	if cause := context.Cause(ctx); errors.As(cause, new(*limit.Breach)) {
		return exit, cause
	}
	return exit, err
}

// closeGate returns what the job was denied.
func (c *cage) closeGate() (denied []job.Denial) {
	if c.gate != nil {
		denied = c.gate.Close()
		c.notices.Close()
	}
	return denied
}

// close destroys the cage.
func (c *cage) close() {
	if c.box != nil {
		c.box.Close()
	}
	c.closeGate()
	if err := c.guard.Close(); err != nil {
		c.logf("cannot remove a cgroup: %v", err)
	}
}

// hostAddresses includes the one in use, as the host's names may not resolve when a job asks.
func (r *runner) hostAddresses() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.control == nil {
		return r.Identity.Addresses
	}
	return append([]string{r.control.HostAddress()}, r.Identity.Addresses...)
}
