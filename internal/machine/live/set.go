//go:build linux

// Package live keeps the sandboxes of live workspaces up between their commands, and carries out what is asked of
// them: commands, cells, shells, forwarded ports and copies.
package live

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
)

// ErrStopped says that a workspace was stopped, or removed, before its command had ended.
var ErrStopped = errors.New("the workspace was stopped")

// A Builder makes a live sandbox under a policy. Release frees what that needs, once it has been closed.
type Builder func(job.LivePolicy, sandbox.Folders) (_ *sandbox.Sandbox, release func(), _ error)

// A Set is the live workspaces of one runner. It is safe for concurrent use.
type Set struct {
	folders *workdir.Store
	most    int
	// changed is told whenever IDs has another answer. It must not wait.
	changed func()
	work    sync.WaitGroup

	mu sync.Mutex
	// listed is the host's word on which start of each workspace is the present one.
	listed map[string]int
	// open has the workspaces that this runner has had a job for, until they have been stopped and closed.
	open map[key]*workspace
}

type key struct {
	id    string
	start int
}

// NewSet returns an empty Set that keeps at most that many. It calls changed after one has come or gone.
func NewSet(folders *workdir.Store, most int, changed func()) *Set {
	return &Set{folders: folders, most: most, changed: changed, open: map[key]*workspace{}}
}

// Open returns the sandbox that a verified job is for, and builds it if it is not up. With first, the workspace may be
// new. For a copy in a workspace that is not live, it builds one that lasts until the Session is released.
func (s *Set) Open(ctx context.Context, j job.Job, first bool, build Builder) (*Session, error) {
	w, err := s.find(key{j.Workspace.ID, j.Live.Start})
	if err != nil {
		return nil, err
	}
	session, err := w.open(ctx, j, first, build)
	if err != nil && !j.Live.InSandbox() {
		w.stop()
	}
	return session, err
}

func (s *Set) find(k key) (*workspace, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if k.start == 0 {
		return s.add(k, func() {}), nil
	}
	if s.listed[k.id] != k.start {
		return nil, ErrStopped
	}
	if w := s.open[k]; w != nil {
		return w, nil
	}
	up := 0
	for other := range s.open {
		if s.listed[other.id] == other.start {
			up++
		}
	}
	if up >= s.most {
		return nil, fmt.Errorf("it has its limit of %d live workspaces; stop one, or raise live_workspaces in the "+
			"runner's config.toml", s.most)
	}
	s.open[k] = s.add(k, func() {
		s.mu.Lock()
		delete(s.open, k)
		s.mu.Unlock()
		s.changed()
	})
	s.changed()
	return s.open[k], nil
}

// add makes a workspace, and calls closed once it has been stopped and all of it is gone.
func (s *Set) add(k key, closed func()) *workspace {
	w := newWorkspace(k, s.folders)
	s.work.Go(func() {
		w.closeWhenStopped()
		closed()
	})
	return w
}

// KeepOnly stops every workspace but those with the listed starts. It does not wait.
func (s *Set) KeepOnly(listed map[string]int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = listed
	for k, w := range s.open {
		if listed[k.id] != k.start {
			w.stop()
		}
	}
}

// Close kills all processes, and waits. The workspaces stay live on the disk, for the next runner.
func (s *Set) Close() {
	s.KeepOnly(nil)
	s.work.Wait()
}

// IDs lists the workspaces that may have processes.
func (s *Set) IDs() (ids []string) {
	for _, w := range s.all() {
		ids = append(ids, w.id)
	}
	return ids
}

func (s *Set) all() []*workspace {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.open))
}
