//go:build linux

package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/storage"
)

// A workspace is one start of a live workspace. It has one sandbox at a time, and builds another if that one ends.
type workspace struct {
	key
	folders *workdir.Store
	// life ends when it is stopped.
	life context.Context
	stop context.CancelFunc

	// turn is held while the sandbox is built, and for good once the workspace is stopped. It guards the next three.
	turn   chan struct{}
	dir    *workdir.Dir
	leave  func()
	policy job.LivePolicy

	session atomic.Pointer[Session]
	losses  losses
}

func newWorkspace(k key, folders *workdir.Store) *workspace {
	w := &workspace{key: k, folders: folders, turn: make(chan struct{}, 1)}
	w.life, w.stop = context.WithCancel(context.Background())
	return w
}

func (w *workspace) open(ctx context.Context, j job.Job, first bool, build Builder) (*Session, error) {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-w.life.Done():
		return nil, ErrStopped
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if w.life.Err() != nil {
		return nil, ErrStopped
	}
	if w.dir == nil {
		if err := w.enter(ctx, j, first); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(w.dir.CheckStillThere(), w.checkPolicy(j)); err != nil {
		return nil, err
	}
	if old := w.session.Load(); old != nil {
		if old.box.Err() == nil {
			return old, nil
		}
		<-old.closed
	}
	folders, err := w.dir.LiveFolders(w.start > 0, w.policy)
	if err != nil {
		return nil, err
	}
	box, release, err := build(w.policy, folders)
	if err != nil {
		return nil, err
	}
	session := newSession(w, box, release)
	w.session.Store(session)
	return session, nil
}

// enter takes the workspace's folders, and finds its policy: on the disk if an earlier runner has started it, and
// otherwise in the job that starts it now.
func (w *workspace) enter(ctx context.Context, j job.Job, first bool) (err error) {
	dir, err := w.folders.New()
	if err != nil {
		return err
	}
	leave, err := w.folders.Enter(ctx, dir, w.id, first)
	if err == nil {
		if w.policy, err = w.findPolicy(dir, j); err != nil {
			leave()
		}
	}
	if err != nil {
		w.folders.Discard(dir)
		return err
	}
	w.dir, w.leave = dir, leave
	return nil
}

func (w *workspace) findPolicy(dir *workdir.Dir, j job.Job) (policy job.LivePolicy, _ error) {
	if w.start == 0 {
		policy.Disk = job.MaxSize // Each run of such a workspace has its own limit, which its inputs do not count against.
		return policy, nil
	}
	stored, err := dir.ReadStart()
	switch {
	case err == nil && stored.Number == w.start:
		w.losses.add("the runner was restarted, and all processes and variables were lost")
		return stored.Policy, nil
	case j.Live.Action == job.ActionStart:
		return j.LivePolicy(), w.folders.WriteStart(dir, workdir.Start{Number: w.start, Policy: j.LivePolicy()})
	}
	const format = "it has lost the policy of the workspace (%w); run `playpen stop %s`, and start it again"
	return policy, fmt.Errorf(format, cmp.Or(err, errors.New("it may have been restored")), j.Workspace.Name)
}

// checkPolicy refuses a job that was signed for another policy. The host checks that too, but is not trusted to.
func (w *workspace) checkPolicy(j job.Job) error {
	if j.Unconfined != w.policy.Unconfined {
		return errors.New("the job and its workspace are not both unconfined")
	}
	if j.Live.Action == job.ActionStart {
		return w.policy.CheckSame(j.Workspace.Name, j.LivePolicy())
	}
	if signed := j.Live.Policy; signed != (storage.Digest{}) && signed != w.policy.Digest() {
		const format = "it was signed for another policy than its workspace has; run `playpen stop %s`, and start it again"
		return fmt.Errorf(format, j.Workspace.Name)
	}
	return nil
}

// IsStopped reports whether the session's workspace has been stopped or removed.
func (s *Session) IsStopped() bool { return s.workspace.life.Err() != nil }

// closeWhenStopped waits until the workspace is stopped, and then until nothing of it is left but its files.
func (w *workspace) closeWhenStopped() {
	<-w.life.Done()
	w.turn <- struct{}{}
	if session := w.session.Load(); session != nil {
		<-session.closed
	}
	if w.dir != nil {
		w.leave()
		w.folders.Discard(w.dir)
	}
}

// losses holds what a workspace has lost and no command has told yet. It is safe for concurrent use.
type losses struct {
	mu     sync.Mutex
	untold []string
}

func (l *losses) add(what ...string) {
	const most = 5
	l.mu.Lock()
	defer l.mu.Unlock()
	l.untold = append(l.untold, what...)
	l.untold = l.untold[max(0, len(l.untold)-most):]
}

// tell returns them as one text. They count as told only if somebody is known to read it.
func (l *losses) tell(isRead bool) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	told := strings.Join(l.untold, "; ")
	if isRead {
		l.untold = nil
	}
	return told
}
