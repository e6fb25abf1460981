//go:build linux

package runner

import (
	"slices"
	"sync"

	"playpen/internal/protocol/wire"
)

// maxTasks bounds the offers that a host can have a runner hold, besides those for live workspaces.
const maxTasks = 4 * wire.MaxSlots

// A taskSet is the tasks that a runner holds. The zero value is empty, and it is safe for concurrent use.
type taskSet struct {
	// open counts the tasks from add until their owners call open.Done, which is after remove and the cleaning up.
	open sync.WaitGroup

	// extra is how many it holds beyond maxTasks.
	extra int

	mu       sync.Mutex
	tasks    []*task
	draining bool
}

// add reports whether the set had room for t and was still taking tasks.
func (s *taskSet) add(t *task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining || len(s.tasks) >= maxTasks+s.extra {
		return false
	}
	s.tasks = append(s.tasks, t)
	s.open.Add(1)
	return true
}

// remove reports whether t was in the set.
func (s *taskSet) remove(t *task) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.tasks, t)
	if i >= 0 {
		s.tasks = slices.Delete(s.tasks, i, i+1)
	}
	return i >= 0
}

func (s *taskSet) ids() (ids []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		ids = append(ids, t.id)
	}
	return ids
}

// withID returns the tasks of a run. There may be several, if it was offered again.
func (s *taskSet) withID(id string) (found []*task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tasks {
		if t.id == id {
			found = append(found, t)
		}
	}
	return found
}

func (s *taskSet) cancel(id string) {
	for _, t := range s.withID(id) {
		t.cancel()
	}
}

// closeIfEmpty refuses further tasks if there is none now and isIdle agrees, and reports whether it does.
func (s *taskSet) closeIfEmpty(isIdle func() bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = s.draining || len(s.tasks) == 0 && isIdle()
	return s.draining
}

// drain refuses further tasks, and waits until all have been cleaned up.
func (s *taskSet) drain() {
	s.mu.Lock()
	s.draining = true
	s.mu.Unlock()
	s.open.Wait()
}
