//go:build linux

package cache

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

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// keptVersions is how many versions of one name stay unpacked.
const keptVersions = 3

// layout goes into the name of each package's folder. Change it when packages are unpacked
// differently, so that an upgraded runner does not use what an earlier one unpacked.
const layout = "2"

// A fill unpacks a verified package into dir.
type fill[T job.Package] func(statement T, dir string, from *Source) error

// use returns the statement of a pinned package, and the folder that unpack has made of it. A package is unpacked
// once for each pinned container, or for none, and the folder stays as it is until p closes.
func use[T job.Package](ctx context.Context, p *Packages, pinned, container string, unpack fill[T]) (T, string, error) {
	var statement T
	name, err := share.ParseName(pinned)
	if err != nil {
		return statement, "", err
	}
	dir := filepath.Join(p.cache.kindDir(statement.Kind()), name.Base, folderOf(pinned))
	if container != "" {
		dir += "+" + folderOf(container)
	}
	release, err := p.cache.awaitTurn(ctx, dir)
	if err != nil {
		return statement, "", err
	}
	defer release()
	statement, err = open[T](ctx, p, name, dir)
	for tries := 0; err != nil && tries < 3; tries++ { // A trim may take it before it is opened.
		p.cache.discard(dir)
		if err = p.cache.Retry(func() error { return install(p, name, dir, unpack) }); err != nil {
			break
		}
		statement, err = open[T](ctx, p, name, dir)
		p.cache.discardOld(filepath.Dir(dir))
	}
	if err != nil {
		return statement, "", fmt.Errorf("%s: %w", name.Base, err)
	}
	return statement, filepath.Join(dir, "files"), nil
}

// awaitTurn waits until nobody else is unpacking a package into dir.
func (c *Cache) awaitTurn(ctx context.Context, dir string) (release func(), _ error) {
	stored, _ := c.installing.LoadOrStore(dir, make(chan struct{}, 1))
	turn := stored.(chan struct{})
	waiting := meter.Start(ctx, meter.Unpacking, 0)
	defer waiting.End()
	for {
		select {
		case turn <- struct{}{}:
			return func() { <-turn }, nil
		case <-time.After(time.Second):
			waiting.Add(0)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// open marks an installed package as in use, and verifies its statement.
func open[T job.Package](ctx context.Context, p *Packages, name share.Name, dir string) (statement T, _ error) {
	lock, err := storage.Lock(ctx, dir, true, nil)
	if err != nil {
		return statement, err
	}
	var v signing.Verified[T]
	bundle, err := storage.ReadFile(filepath.Join(dir, "bundle.json"), signing.MaxBundleSize)
	if err == nil {
		v, err = job.VerifyPackage[T](bundle, name, p.host.Signers()...)
	}
	if err != nil {
		lock.Close()
		return statement, err
	}
	_ = os.Chtimes(dir, time.Time{}, time.Now()) // The folder's time records its last use.
	p.locks = append(p.locks, lock)
	return v.Predicate(), nil
}

// install makes dir whole and durable, or not at all, since its files are not checked again.
func install[T job.Package](p *Packages, name share.Name, dir string, unpack fill[T]) error {
	c, kind := p.cache, (*new(T)).Kind()
	bundle, remote, err := p.host.Package(kind, name)
	if err != nil {
		return err
	}
	v, err := job.VerifyPackage[T](bundle, name, p.host.Signers()...)
	if err != nil {
		return err
	}
	scratch, err := c.scratch.New()
	if err != nil {
		return err
	}
	defer c.scratch.Discard(scratch)
	c.logf("unpacking %s/%s", kind, name.Base)
	defer c.growth.Add(c.size) // Its size is not known, so have the cache measured.
	draft := scratch.Path("package")
	if err := unpack(v.Predicate(), filepath.Join(draft, "files"), c.Source(remote, nil)); err != nil {
		return err
	}
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer f.Close()
	err = os.WriteFile(filepath.Join(draft, "bundle.json"), bundle, 0o600)
	sizeOf(draft)
	if err := errors.Join(err, unix.Syncfs(int(f.Fd())), storage.MakeDir(filepath.Dir(dir))); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	// Another runner here was quicker, or a job is still using the same files under a retired key.
	return storage.WriteFile(filepath.Join(dir, "bundle.json"), bundle, 0o600)
}

// discard removes an installed package, unless a job is using it.
func (c *Cache) discard(dir string) {
	lock, err := storage.TryLock(dir)
	if err != nil {
		return
	}
	defer lock.Close()
	s, err := c.scratch.New()
	if err == nil {
		err = errors.Join(os.Rename(dir, s.Path("package")), s.Remove())
	}
	if err != nil {
		c.logf("cannot remove an old package: %v", err)
	}
}

// discardOld keeps the versions in parent that were used last, each with its copies for
// the containers that are still unpacked.
func (c *Cache) discardOld(parent string) {
	entries, _ := os.ReadDir(parent)
	var copies []fs.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			copies = append(copies, info)
		}
	}
	slices.SortFunc(copies, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var kept []string
	for _, info := range copies {
		version, container, _ := strings.Cut(info.Name(), "+")
		if len(kept) < keptVersions && !slices.Contains(kept, version) {
			kept = append(kept, version)
		}
		if !slices.Contains(kept, version) || container != "" && !c.hasContainer(container) {
			c.discard(filepath.Join(parent, info.Name()))
		}
	}
}

func (c *Cache) hasContainer(folder string) bool {
	found, _ := fs.Glob(os.DirFS(c.kindDir(share.Containers)), "*/"+folder)
	return len(found) > 0
}

func (c *Cache) kindDir(kind share.Kind) string {
	return filepath.Join(c.dir, "packages", string(kind))
}

func folderOf(pinned string) string { return storage.RefOf([]byte(layout + pinned)).Digest.String() }
