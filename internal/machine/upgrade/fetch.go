//go:build linux

package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// Every later runner must keep to these three, since an older one relies on them.
const (
	// TrialFlag has a runner build a sandbox and connect, take no job, print TrialPassed, and exit.
	TrialFlag   = "try-upgrade"
	TrialPassed = "connected"
	// ConnectTimeout is how long a new runner has to connect.
	ConnectTimeout = time.Minute
)

// ErrSame says that the signed program is the one that is running.
var ErrSame = errors.New("it is that program already")

// A Host serves the signed runners, and knows whose signatures this machine follows.
type Host interface {
	Package(kind share.Kind, pinned share.Name) (bundle []byte, content storage.Source, _ error)
	Signers() []signing.PublicKey
}

// A Candidate is a signed program that has passed its trial.
type Candidate struct {
	store   Store
	program program
}

// Prepare verifies the upgrade with that pin, fetches its program, and tries that out beside this one.
func (s Store) Prepare(ctx context.Context, host Host, machine string, pin storage.Digest) (c Candidate, err error) {
	name := share.Name{Base: job.UpgradeName, Pin: pin}
	bundle, content, err := host.Package(share.Runners, name)
	if err != nil {
		return c, err
	}
	verified, err := job.VerifyPackage[job.Upgrade](bundle, name, host.Signers()...)
	if err != nil {
		return c, err
	}
	order := verified.Predicate()
	if err := s.checkAllowed(order, machine); err != nil {
		return c, err
	}
	c = Candidate{s, program{Pin: pin, Release: order.Release, Signed: order.Signed}}
	if c.program.Content, err = findOwn(ctx, content, order); err != nil {
		return c, err
	}
	if self, err := storage.MeasureFile("/proc/self/exe"); err == nil && self == c.program.Content {
		return c, ErrSame
	}
	if err := c.fetch(ctx, content); err != nil {
		return c, err
	}
	if err = c.tryOut(ctx); err != nil && c.program.Content != s.load().Current.Content {
		_ = os.Remove(s.pathOf(c.program))
	}
	return c, err
}

// checkAllowed refuses an order that was signed for others, or that would take the machine back.
func (s Store) checkAllowed(order job.Upgrade, machine string) error {
	current := s.load().Current
	switch {
	case !slices.ContainsFunc(order.Machines, func(name string) bool { return strings.EqualFold(name, machine) }):
		return errors.New("it was signed for other machines")
	case version.IsBelow(order.Release, version.String()):
		return fmt.Errorf("it runs %s, and never goes back to an older one", version.String())
	case order.Release == current.Release && order.Signed.Before(current.Signed):
		return errors.New("it has a build of that release which was signed later; check the host's clock")
	}
	return nil
}

// findOwn returns the program for this machine's architecture.
func findOwn(ctx context.Context, content storage.Source, order job.Upgrade) (storage.Ref, error) {
	index, err := tree.Read(ctx, content, order.Index)
	if err != nil {
		return storage.Ref{}, err
	}
	for _, e := range index.Entries() {
		if e.Path == runtime.GOARCH && e.Content.Size > 0 {
			return e.Content, nil
		}
	}
	return storage.Ref{}, fmt.Errorf("the host has no runner for %s; install all of Playpen there", runtime.GOARCH)
}

func (c Candidate) fetch(ctx context.Context, content storage.Source) error {
	if err := storage.MakeDir(string(c.store)); err != nil {
		return err
	}
	write := func(w io.Writer) error { return storage.Copy(ctx, w, content, c.program.Content) }
	draft, err := storage.NewDraft(c.store.pathOf(c.program), 0o755, write)
	if err != nil {
		return err
	}
	draft.Replace = true
	return storage.Commit(draft)
}

// tryOut starts the program with this one's flags.
func (c Candidate) tryOut(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, ConnectTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.store.pathOf(c.program), append([]string{"--" + TrialFlag}, os.Args[1:]...)...)
	var stdout, stderr lastBytes
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	said := strings.Join(strings.Fields(string(stderr)), " ")
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("the new runner did not connect within %s: %s", text.Duration(ConnectTimeout), said)
	case err != nil:
		return fmt.Errorf("the new runner did not connect (%w): %s", err, said)
	case !bytes.Contains(stdout, []byte(TrialPassed)):
		return errors.New("the new runner ended without connecting")
	}
	return nil
}

// lastBytes keeps the end of what is written to it.
type lastBytes []byte

func (b *lastBytes) Write(p []byte) (int, error) {
	all := append(*b, p...)
	*b = all[max(0, len(all)-400):]
	return len(p), nil
}

// Stage makes the candidate the Store's Next program, which is on trial until it connects.
func (c Candidate) Stage() error {
	st := c.store.load()
	if !c.store.isRunning(st.Current) {
		var err error
		if st.Installed, err = os.Executable(); err != nil {
			return err
		}
	}
	st.Trying = c.program
	return c.store.save(st)
}
