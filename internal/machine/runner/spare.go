//go:build linux

package runner

import (
	"fmt"
	"path/filepath"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/meter"
	"playpen/storage/tree"
)

const (
	spareLife = 15 * time.Minute
	// A spare holds a copy of the last job's files if they are so many, and no larger.
	leastSpareFiles, mostSpareBytes = 64, 256 << 20
)

// A spare is a stage that an idle runner has built for a job like its last one, since
// that is what comes next more often than not. No job has been in it, and one at most will be.
type spare struct {
	// builder owns the stage, and may be used once built is closed.
	builder *task
	built   chan struct{}
	failed  bool
	// shape and files are what it was built for, and view is how the machine looked.
	shape, view string
	files       *tree.Index
}

func (r *runner) spareDir() string { return filepath.Join(r.Dir, "spare") }

// shape returns all that goes into the task's cage before its job is assigned, or "" if no spare would do.
func (t *task) shape() string {
	if o := t.order; t.keyboard || o.Unconfined || o.Workspace.IsSet() || o.stdin.Size > 0 {
		return ""
	}
	return fmt.Sprintf("%q %#v %#v %q %t", []string{t.spec.Root, t.spec.Path, t.spec.Wheels},
		t.order.Limits.Resources, t.order.Network, t.hostAddresses(), t.order.Merge)
}

func (t *task) view() string {
	spec := t.spec
	spec.Hide = t.hidden()
	return sandbox.View(spec)
}

// leaveSpare builds one after t's job, unless there is another. It returns once the spare is ready.
func (t *task) leaveSpare() {
	s := &spare{builder: t.newTask(""), built: make(chan struct{}), shape: t.shape(), files: new(tree.Index)}
	b := s.builder
	b.offer, b.order, b.spec = t.offer, t.order, t.spec
	if x := t.scratch.inputs; len(x.Entries()) >= leastSpareFiles && x.Size() <= mostSpareBytes && t.freeRoom() >= 16*mostSpareBytes {
		s.files = x
	}
	t.mu.Lock()
	if s.shape == "" || t.stopping || t.spare != nil || len(t.tasks) > 1 {
		t.mu.Unlock()
		b.stop(nil)
		return
	}
	t.spare = s
	t.mu.Unlock()
	s.failed = s.build() != nil
	close(s.built)
	t.work.Go(func() {
		select {
		case <-time.After(spareLife):
		case <-b.ctx.Done():
		}
		if b.takeSpare(s) != nil {
			b.close()
		}
	})
}

func (s *spare) build() (err error) {
	b := s.builder
	if b.scratch, err = newScratchIn(b.spareDir()); err != nil {
		return err
	}
	b.scratch.inputs = s.files
	unheard := meter.With(b.ctx, func(meter.Progress) {})
	if err := b.newSupply(nil, b.offer.Content).unpack(unheard, s.files, s.files, b.scratch.work); err != nil {
		return err
	}
	if err := b.scratch.handOver(nil); err != nil {
		return err
	}
	s.view = b.view()
	return b.buildCage()
}

// takeSpare returns the spare, if there is one and it is that one or only is nil, and makes it the caller's to close.
func (r *runner) takeSpare(only *spare) *spare {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.spare
	if only != nil && s != only {
		return nil
	}
	r.spare = nil
	return s
}

// adoptSpare gives t the spare, with t's own files in it, and reports whether it could.
// A fault is left for a fresh start to meet again and explain.
func (t *task) adoptSpare(from *supply) (adopted bool) {
	s := t.takeSpare(nil)
	if s == nil {
		return false
	}
	b := s.builder
	defer func() {
		b.stop(nil)
		if !adopted {
			t.work.Go(func() {
				<-s.built
				b.close()
			})
		}
	}()
	if s.shape != t.shape() {
		return false
	}
	index, err := readIndex(t.ctx, t.order.Program, from)
	if err != nil {
		return false
	}
	stale := missingFrom(index, s.files)
	if len(stale) > len(s.files.Entries())/2 {
		return false
	}
	if <-s.built; s.failed || s.view != t.view() || !b.cage.box.Waiting() {
		return false
	}
	if b.scratch.moveTo(t.scratchDir()) != nil || b.scratch.update(t.ctx, index, stale, from) != nil {
		return false
	}
	t.stage = b.stage
	return true
}
