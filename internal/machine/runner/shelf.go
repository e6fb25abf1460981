//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// keptVersions is how many versions of one name stay unpacked.
const keptVersions = 3

// layout goes into the name of each package's folder. Change it when packages are unpacked
// differently, so that an upgraded runner does not use what an earlier one unpacked.
const layout = "2"

// use returns the statement of a pinned package, and the folder that fill has made of it.
// That is done once for each pinned container, or none, and the folder stays as it is until t closes.
func use[T job.Package](t *task, link *uplink.Link, pinned, container string, fill func(T, string, *supply) error) (p T, files string, err error) {
	name, err := share.ParseName(pinned)
	if err != nil {
		return p, "", err
	}
	dir := filepath.Join(t.shelf(p.Kind()), name.Base, folderOf(pinned))
	if container != "" {
		dir += "+" + folderOf(container)
	}
	turn, _ := t.installing.LoadOrStore(dir, make(chan struct{}, 1))
	select {
	case turn.(chan struct{}) <- struct{}{}:
		defer func() { <-turn.(chan struct{}) }()
	case <-t.ctx.Done():
		return p, "", t.ctx.Err()
	}
	p, err = open[T](t, link, name, dir)
	for tries := 0; err != nil && tries < 3; tries++ { // A trim may take it before it is opened.
		t.discard(dir)
		for err = install(t, link, name, dir, fill); t.evictDamaged(err); {
			err = install(t, link, name, dir, fill)
		}
		if err != nil {
			break
		}
		p, err = open[T](t, link, name, dir)
		t.discardOld(filepath.Dir(dir))
	}
	if err != nil {
		return p, "", fmt.Errorf("%s: %w", name.Base, explainFetch(err))
	}
	return p, filepath.Join(dir, "files"), nil
}

// open marks an installed package as in use, and verifies its statement.
func open[T job.Package](t *task, link *uplink.Link, name share.Name, dir string) (p T, _ error) {
	lock, err := os.Open(dir)
	if err != nil {
		return p, err
	}
	var v signing.Verified[T]
	var bundle []byte
	if err = unix.Flock(int(lock.Fd()), unix.LOCK_SH); err == nil {
		bundle, err = storage.ReadFile(filepath.Join(dir, "bundle.json"), signing.MaxBundleSize)
	}
	if err == nil {
		v, err = job.VerifyPackage[T](bundle, name, link.Signers()...)
	}
	if err != nil {
		lock.Close()
		return p, err
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // Its last use, for discardOld.
	t.inUse = append(t.inUse, lock)
	return v.Predicate(), nil
}

// install makes dir whole and durable, or not at all, since its files are not checked again.
func install[T job.Package](t *task, link *uplink.Link, name share.Name, dir string, fill func(T, string, *supply) error) error {
	bundle, remote, err := link.Package((*new(T)).Kind(), name)
	if err != nil {
		return err
	}
	v, err := job.VerifyPackage[T](bundle, name, link.Signers()...)
	if err != nil {
		return err
	}
	s, err := t.newScratch()
	if err != nil {
		return err
	}
	defer func() { _ = s.remove() }()
	t.Logf("unpacking %s/%s", v.Predicate().Kind(), name.Base)
	defer t.cacheGrowth.Add(t.CacheSize) // Its size is not known, so have it measured.
	draft := s.path("package")
	if err := fill(v.Predicate(), filepath.Join(draft, "files"), t.newSupply(remote, nil)); err != nil {
		return err
	}
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := errors.Join(os.WriteFile(filepath.Join(draft, "bundle.json"), bundle, 0o600), unix.Syncfs(int(f.Fd())), storage.MakeDir(filepath.Dir(dir))); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Another runner here was quicker, or a job is still using the same files under a retired key.
	return storage.WriteFile(filepath.Join(dir, "bundle.json"), bundle, 0o600)
}

// discard removes an installed package, unless a job is using it.
func (r *runner) discard(dir string) {
	lock, err := storage.TryLock(dir)
	if err != nil {
		return
	}
	defer lock.Close()
	s, err := r.newScratch()
	if err == nil {
		err = errors.Join(os.Rename(dir, s.path("package")), s.remove())
	}
	if err != nil {
		r.Logf("cannot remove an old package: %v", err)
	}
}

// discardOld keeps the versions in parent that were used last, each with its copies for
// the containers that are still unpacked.
func (r *runner) discardOld(parent string) {
	entries, _ := os.ReadDir(parent)
	var copies []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var kept []string
	for _, c := range copies {
		version, container, _ := strings.Cut(c.Name(), "+")
		if len(kept) < keptVersions && !slices.Contains(kept, version) {
			kept = append(kept, version)
		}
		if !slices.Contains(kept, version) || container != "" && !r.hasContainer(container) {
			r.discard(filepath.Join(parent, c.Name()))
		}
	}
}

func (r *runner) hasContainer(folder string) bool {
	found, _ := fs.Glob(os.DirFS(r.shelf(share.Containers)), "*/"+folder)
	return len(found) > 0
}

func (r *runner) shelf(kind share.Kind) string { return filepath.Join(r.Dir, "packages", string(kind)) }

func folderOf(pinned string) string { return storage.RefOf([]byte(layout + pinned)).Digest.String() }

// unpackFiles keeps one copy of equal files, such as the hundreds of names of busybox. Jobs cannot change them.
func unpackFiles(ctx context.Context, files job.Files, src *supply, dir string) (*tree.Index, error) {
	index, err := tree.Read(ctx, src, files.Index)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return nil, err
	}
	distinct, copies := index.Distinct()
	if err := src.unpack(ctx, index, distinct, dir); err != nil {
		return nil, err
	}
	return index, tree.LinkCopies(dir, copies)
}

// lendTree gives a tree to the jobs' user, so that they can read it whatever our umask is.
func lendTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return sandbox.Lend(path)
	})
}
