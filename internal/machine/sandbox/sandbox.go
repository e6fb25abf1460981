//go:build linux

// Package sandbox runs commands in new user, mount, PID, network, IPC and UTS namespaces, under a root that
// holds only an allow list. The program executes itself again to be PID 1 in there, so main must call Init first.
package sandbox

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"syscall"

	"playpen/internal/machine/egress"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
)

// What a job sees.
const (
	WorkDir   = "/work"
	HomeDir   = "/home/playpen"
	WheelsDir = "/playpen/wheels"
	// insideID is the job's user and group. It is not 0, so that no exec regains privilege.
	insideID = 1000
)

// Folders become the writable WorkDir, HomeDir and /tmp. They must belong to Owner.
type Folders struct {
	Work, Home, Temp string
	// Top is optional. It takes what the job makes directly under /, which is otherwise read-only.
	Top string
}

// Software is what a sandbox shows in place of the machine's system, or beside it. The zero value adds nothing.
type Software struct {
	// Root is an image that PrepareRoot has prepared. Path is its PATH, and Env holds its other variables.
	Root, Path string
	Env        map[string]string `json:"-"`
	// Wheels is an installed wheel set, which is shown read-only as WheelsDir.
	Wheels string
}

// A Spec describes a sandbox. It says nothing of the commands to run there.
type Spec struct {
	Folders
	Software
	Resources job.Resources
	Network   job.Network
	// Authority is the certificate with which the host stands in for the servers of the Network's secrets, as PEM.
	Authority string
	// Hosts has the HOST:PORT addresses of the Playpen host, which do not count as the internet.
	Hosts []string
	// Unconfined asks for no namespaces: commands run as our own user and see the whole machine.
	// Their descendants are still killed, but they can have a service manager start what they like.
	Unconfined bool
	// Live keeps the sandbox up for any number of commands.
	Live bool
}

// resolve returns a path as the job would see it. One that is relative starts at the working folder.
func (spec Spec) resolve(path string) string {
	switch {
	case filepath.IsAbs(path):
		return path
	case spec.Unconfined:
		return spec.Work + "/" + path
	}
	return WorkDir + "/" + path
}

// A Factory builds the sandboxes of one runner. It is safe for concurrent use.
type Factory struct {
	cgroups  limit.Machine
	hide     []string
	settings string
	logf     func(format string, args ...any)
}

// NewFactory finds the cgroups that this process may use, and removes those that a killed runner left.
// No sandbox shows the folders in hide, even if they lie within the allow list. If settings is not empty,
// it is a private folder in which to keep the copy of packages' settings for /etc.
func NewFactory(hide []string, settings string, logf func(format string, args ...any)) *Factory {
	f := &Factory{cgroups: limit.Detect(), hide: hide, settings: settings, logf: logf}
	if err := f.cgroups.Sweep(); err != nil {
		logf("cannot remove an abandoned cgroup: %v", err)
	}
	return f
}

// Enforcement says how each limit is held on this machine.
func (f *Factory) Enforcement() job.Enforcement { return f.cgroups.Means() }

// Check builds bare namespaces and throws them away, to learn whether this machine can.
func Check(folders Folders) error {
	s, err := startConfined(setup{Folders: folders})
	if err == nil {
		s.destroy()
	}
	return err
}

// A Sandbox is a set of namespaces with resource limits and a network proxy. It dies with this process.
type Sandbox struct {
	spec       Spec
	supervisor *supervisor
	guard      *limit.Guard
	// proxy is nil if the sandbox is unconfined and has asked for no network.
	proxy *egress.Proxy
	logf  func(format string, args ...any)

	children children
	// fileSize is the most that a file may be written up to, if there is such a limit.
	fileSize int64
	// life ends when the sandbox takes no more commands, and its cause says why.
	life context.Context
	stop context.CancelCauseFunc
	work sync.WaitGroup
}

// New builds a sandbox, and executes nothing in it yet.
func (f *Factory) New(spec Spec) (*Sandbox, error) {
	guard, err := f.cgroups.NewGuard(spec.Resources, !spec.Unconfined)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{spec: spec, guard: guard, logf: f.logf}
	s.life, s.stop = context.WithCancelCause(context.Background())
	first := setup{Folders: spec.Folders, Software: spec.Software, Hide: f.hide, Settings: f.settings}
	first.Limits, first.Live, first.Authority = guard.Config, spec.Live, spec.Authority
	if spec.Unconfined {
		err = s.startUnconfined(first)
	} else {
		err = s.confine(first)
	}
	if err == nil {
		err = guard.Arm(s.supervisor.job())
		s.work.Go(s.readReports)
	}
	if err == nil && spec.Live {
		guard.Idle.Store(true)
		err = s.beginWatching(0, 0)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// startUnconfined starts a supervisor with no namespaces. Only a job that asks for some network gets a proxy.
func (s *Sandbox) startUnconfined(first setup) (err error) {
	if !s.spec.Network.IsZero() {
		s.proxy, err = egress.ServeUnconfined(s.spec.Network, reach.System(s.spec.Hosts))
	}
	if err == nil && s.spec.Authority != "" {
		err = writeCertificates(s.spec.certificatesPath(), s.spec.Authority)
	}
	if err == nil {
		s.supervisor, err = start(unconfinedName, first, new(syscall.SysProcAttr))
	}
	if err != nil {
		return fmt.Errorf("cannot start the job: %w", err)
	}
	return nil
}

// confine makes the namespaces, and has the proxy serve the sockets in them.
func (s *Sandbox) confine(first setup) (err error) {
	if s.proxy, err = egress.New(s.spec.Network, reach.System(s.spec.Hosts)); err != nil {
		return err
	}
	first.Listen = s.proxy.Addresses()
	if s.supervisor, err = startConfined(first); err != nil {
		return err
	}
	sockets := s.supervisor.sockets
	return s.proxy.Serve(egress.Sockets{Names: sockets[0], Attempts: sockets[1], Listeners: sockets[2:]})
}

// Moved tells a confined sandbox where its folders are after a rename. Its mounts have followed them already.
func (s *Sandbox) Moved(to Folders) { s.spec.Folders = to }

// Limits says how each limit is held.
func (s *Sandbox) Limits() job.Enforcement { return s.guard.Means }

// WatchNetwork has each denial, and each failure to connect, written to w once as a line.
// After stop nothing more is written. From now on, connections that need the host go through that one.
func (s *Sandbox) WatchNetwork(w io.Writer, host egress.Host) (stop func() egress.Use) {
	if s.proxy == nil {
		return func() egress.Use { return egress.Use{} }
	}
	s.proxy.UseHost(host)
	return s.proxy.Watch(w)
}

// Close destroys the sandbox, which takes the kernel some milliseconds. It does nothing to a nil one.
func (s *Sandbox) Close() {
	if s == nil {
		return
	}
	s.stop(errClosed)
	if s.supervisor != nil {
		s.supervisor.destroy()
	}
	s.work.Wait()
	if s.proxy != nil {
		s.proxy.Close()
	}
	if err := s.guard.Close(); err != nil {
		s.logf("cannot remove a cgroup: %v", err)
	}
}
