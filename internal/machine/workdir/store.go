//go:build linux

// Package workdir keeps the folders in which jobs work. It fills them with a job's signed files, keeps those
// of workspaces from one run to the next, and finds what a job has created or changed.
package workdir

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// A Store holds the scratch folders and the workspaces of one runner. It is safe for concurrent use.
type Store struct {
	jobs, prebuilt, workspaces string
	logf                       func(format string, args ...any)

	mu sync.Mutex
	// keep is the host's last list of workspaces, or nil before the first.
	keep *wire.Workspaces
	// busy has a channel for each workspace that is in use, which is closed when that use ends.
	busy map[string]chan struct{}
}

// Open makes the store's folders under the runner's.
func Open(dir string, logf func(format string, args ...any)) (*Store, error) {
	s := &Store{
		jobs: filepath.Join(dir, "jobs"), prebuilt: filepath.Join(dir, "spare"),
		workspaces: filepath.Join(dir, "workspaces"), logf: logf, busy: map[string]chan struct{}{},
	}
	return s, errors.Join(storage.MakeDir(s.jobs), storage.MakeDir(s.prebuilt))
}

// Sweep removes the scratch folders that a killed runner left.
func (s *Store) Sweep() {
	for _, parent := range []string{s.jobs, s.prebuilt} {
		left, _ := os.ReadDir(parent)
		for _, e := range left {
			dir := filepath.Join(parent, e.Name())
			if lock, err := storage.TryLock(dir); err == nil {
				s.Discard(&Dir{dir: dir, lock: lock})
			}
		}
	}
}

// Discard removes d, which may be nil, and logs a failure. The next Sweep tries again.
func (s *Store) Discard(d *Dir) {
	if err := d.Remove(); err != nil {
		s.logf("%v", err)
	}
}

// New makes an empty scratch folder.
func (s *Store) New() (*Dir, error) { return newDir(s.jobs) }

// NewPrebuilt makes an empty scratch folder for a run that has not come yet.
func (s *Store) NewPrebuilt() (*Dir, error) { return newDir(s.prebuilt) }

// Assign moves a folder from NewPrebuilt among those of real runs. A sandbox that has it mounted does not notice.
func (s *Store) Assign(d *Dir) error {
	to := filepath.Join(s.jobs, filepath.Base(d.dir))
	if err := os.Rename(d.dir, to); err != nil {
		return err
	}
	d.dir = to
	d.useOwnFolders()
	return nil
}

// Enter moves d's inputs into a workspace, and makes d use the workspace's folders. Only a first run may create it.
// Enter waits until no other run is in there, as one that the host has given up as lost may still be.
// Call leave when the run is over.
func (s *Store) Enter(ctx context.Context, d *Dir, id string, first bool) (leave func(), _ error) {
	for freed := s.acquire(id); freed != nil; freed = s.acquire(id) {
		select {
		case <-freed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	leave = func() {
		s.release(id)
		s.prune()
	}
	if err := d.enter(filepath.Join(s.workspaces, id), first); err != nil {
		leave()
		return nil, err
	}
	return leave, nil
}

// acquire marks a workspace as busy and returns nil, or returns the channel to wait on if it is busy already.
func (s *Store) acquire(id string) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	freed := s.busy[id]
	if freed == nil {
		s.busy[id] = make(chan struct{})
	}
	return freed
}

// acquireIf marks a workspace as busy if it is idle and the host's list meets a condition, and reports whether it did.
func (s *Store) acquireIf(id string, condition func(*wire.Workspaces) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.keep == nil || !condition(s.keep) || s.busy[id] != nil {
		return false
	}
	s.busy[id] = make(chan struct{})
	return true
}

func (s *Store) release(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.busy[id])
	delete(s.busy, id)
}

// KeepOnly removes every workspace that is not listed, and the live part of those that are stopped.
// One that is in use goes when its run leaves it.
func (s *Store) KeepOnly(listed wire.Workspaces) {
	s.mu.Lock()
	s.keep = &listed
	s.mu.Unlock()
	s.prune()
}

func (s *Store) prune() {
	entries, _ := os.ReadDir(s.workspaces)
	for _, e := range entries {
		id := e.Name()
		whole, livePart := filepath.Join(s.workspaces, id), filepath.Join(s.workspaces, id, liveFolder)
		var err error
		if s.acquireIf(id, func(keep *wire.Workspaces) bool { return !slices.Contains(keep.IDs, id) }) {
			err = s.remove(whole)
			s.release(id)
		} else if s.acquireIf(id, func(keep *wire.Workspaces) bool { return keep.Live[id] == 0 }) {
			err = s.remove(livePart)
			s.release(id)
		}
		if err != nil {
			s.logf("cannot remove a workspace: %v", err)
		}
	}
}

// remove takes a folder away at once, if it is there. The rename puts it where Sweep finds it if this process dies.
func (s *Store) remove(folder string) error {
	if _, err := os.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	d, err := s.New()
	if err == nil {
		err = os.Rename(folder, d.Path("removed"))
		go s.Discard(d)
	}
	return err
}
