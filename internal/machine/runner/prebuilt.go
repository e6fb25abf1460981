//go:build linux

package runner

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/meter"
	"playpen/storage/tree"
)

const (
	prebuiltLife = 15 * time.Minute
	// A prebuilt folder holds a copy of the last job's files if they are at least so many, and no larger.
	leastPrebuiltFiles, mostPrebuiltBytes = 64, 256 << 20
)

// A prebuilt is a sandbox and a working folder that have no command yet.
type prebuilt struct {
	// key and files are what it is built for, and never change.
	key   string
	files *tree.Index
	// cancel ends the building, and the wait for its life to end.
	cancel context.CancelFunc

	// The rest may be used once built is closed. If the building failed, box is nil.
	built chan struct{}
	box   *sandbox.Sandbox
	dir   *workdir.Dir
	// view is how the machine looked when it was built.
	view string
}

// A prebuilder keeps one prebuilt for a job like the runner's last one, since that is what comes next more often
// than not. It is safe for concurrent use.
type prebuilder struct {
	parts
	// next is the prebuilt on offer, if any. Whoever swaps it out owns it.
	next atomic.Pointer[prebuilt]
	work sync.WaitGroup
}

// suitsPrebuilt reports whether an order needs no more than a prebuilt has.
func (o order) suitsPrebuilt() bool {
	return !o.Unconfined && !o.Workspace.IsSet() && o.Stdin.Size == 0 && len(o.Network.Secrets) == 0
}

// keyOf returns a text that is the same for two specs only if their sandboxes are.
func keyOf(spec sandbox.Spec) string { return fmt.Sprintf("%#v", spec) }

// build makes a prebuilt, unless there is one, and returns once it is ready. It lasts no longer than ctx.
// The files come from enclosed and the cache alone.
func (b *prebuilder) build(ctx context.Context, spec sandbox.Spec, files *tree.Index, enclosed [][]byte) {
	worthCopying := len(files.Entries()) >= leastPrebuiltFiles && files.Size() <= mostPrebuiltBytes
	if !worthCopying || b.cache.FreeRoom() < 16*mostPrebuiltBytes {
		files = new(tree.Index)
	}
	ctx, cancel := context.WithTimeout(ctx, prebuiltLife)
	p := &prebuilt{key: keyOf(spec), files: files, cancel: cancel, built: make(chan struct{})}
	if ctx.Err() != nil || !b.next.CompareAndSwap(nil, p) {
		cancel()
		return
	}
	defer close(p.built)
	b.work.Go(func() {
		<-ctx.Done()
		if b.next.CompareAndSwap(p, nil) {
			b.discard(p)
		}
	})
	// Errors are dropped here. The next job starts afresh, meets them again and explains them.
	p.dir, _ = b.folders.NewPrebuilt()
	silent := meter.With(ctx, func(meter.Progress) {})
	if p.dir == nil || p.dir.Fill(silent, files, b.cache.Source(nil, enclosed)) != nil || p.dir.HandOver(nil) != nil {
		return
	}
	p.view = b.sandboxes.View(spec)
	spec.Folders = p.dir.Folders()
	p.box, _ = b.sandboxes.New(spec)
}

// take returns a sandbox for spec and a folder with o's files, or nils if there is no prebuilt that will do.
// One that will not do is discarded.
func (b *prebuilder) take(
	ctx context.Context, o order, spec sandbox.Spec, from workdir.Source,
) (*sandbox.Sandbox, *workdir.Dir) {
	p := b.next.Swap(nil)
	if p == nil {
		return nil, nil
	}
	defer p.cancel()
	if !b.adapt(ctx, p, o, spec, from) {
		b.work.Go(func() { b.discard(p) })
		return nil, nil
	}
	p.box.Moved(p.dir.Folders())
	return p.box, p.dir
}

// adapt brings p's folder up to o's files, and reports whether p is then as good as one built afresh.
func (b *prebuilder) adapt(ctx context.Context, p *prebuilt, o order, spec sandbox.Spec, from workdir.Source) bool {
	if !o.suitsPrebuilt() || p.key != keyOf(spec) {
		return false
	}
	index, err := workdir.ReadIndex(ctx, o.Program, from)
	if err != nil {
		return false
	}
	stale := workdir.MissingFrom(index, p.files)
	if len(stale) > len(p.files.Entries())/2 {
		return false
	}
	<-p.built
	if p.box == nil || p.view != b.sandboxes.View(spec) || p.box.Err() != nil {
		return false
	}
	return b.folders.Assign(p.dir) == nil && p.dir.Update(ctx, index, stale, from) == nil
}

func (b *prebuilder) discard(p *prebuilt) {
	<-p.built
	p.box.Close()
	b.folders.Discard(p.dir)
}
