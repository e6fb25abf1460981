//go:build linux

package cache

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/provisioning/site"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

const compileTimeout = 10 * time.Minute

// A Host serves packages, and knows whose signatures this machine follows.
type Host interface {
	Package(kind share.Kind, pinned share.Name) (bundle []byte, content storage.Source, _ error)
	Signers() []signing.PublicKey
}

// Packages is one run's container and wheel set, unpacked and verified. They are not removed until Close.
type Packages struct {
	sandbox.Software

	cache *Cache
	host  Host
	locks []io.Closer
}

// Packages returns the packages that a job names, and fetches those that the cache lacks.
func (c *Cache) Packages(ctx context.Context, of job.Surroundings, host Host, f *sandbox.Factory) (*Packages, error) {
	p := &Packages{cache: c, host: host}
	if err := p.addContainer(ctx, of.Container); err != nil {
		return nil, fmt.Errorf("container %w", err)
	}
	if err := p.addWheels(ctx, of.Wheels, of.Container, f); err != nil {
		p.Close()
		return nil, fmt.Errorf("wheel set %w", err)
	}
	return p, nil
}

// Close lets the packages be removed. It does nothing to nil.
func (p *Packages) Close() {
	if p == nil {
		return
	}
	for _, lock := range p.locks {
		lock.Close()
	}
}

func (p *Packages) addContainer(ctx context.Context, pinned string) error {
	if pinned == "" {
		return nil
	}
	image, root, err := use(ctx, p, pinned, "", func(image job.Container, dir string, src *Source) error {
		if image.Arch != runtime.GOARCH {
			const advice = "build or pull the image with --platform linux/%[2]s, and add it again with that flag"
			return fmt.Errorf("it is built for %.20s and this machine is %s; "+advice, image.Arch, runtime.GOARCH)
		}
		index, err := unpackFiles(ctx, image.Files, src, dir)
		if err != nil {
			return err
		}
		if err := site.AddToImage(dir, index); err != nil {
			return err
		}
		if err := sandbox.PrepareRoot(dir); err != nil {
			return err
		}
		return chownTree(dir)
	})
	p.Root, p.Path, p.Env = root, image.Env["PATH"], maps.Clone(image.Env)
	for _, ours := range []string{"PATH", "HOME", "USER"} {
		delete(p.Env, ours)
	}
	return err
}

// addWheels unpacks a set for each container anew, because a container's Python compiles it and may be hostile.
func (p *Packages) addWheels(ctx context.Context, pinned, container string, f *sandbox.Factory) (err error) {
	if pinned == "" {
		return nil
	}
	_, p.Wheels, err = use(ctx, p, pinned, container, func(set job.Wheels, dir string, src *Source) error {
		if _, err := unpackFiles(ctx, set.Files, src, filepath.Join(dir, site.Wheels)); err != nil {
			return err
		}
		if err := site.Install(ctx, dir, set, p.Root != ""); err != nil {
			return err
		}
		if err := chownTree(dir); err != nil {
			return err
		}
		if err := p.compile(ctx, dir, f); err != nil {
			return err
		}
		return chownTree(dir)
	})
	return err
}

// compile makes the bytecode of an installed set, which jobs cannot do on a read-only mount
// and would otherwise pay for at each import. It needs a Python, but works without.
// That Python may be hostile, so it sees the set as a job does, and writes elsewhere.
func (p *Packages) compile(ctx context.Context, dir string, f *sandbox.Factory) error {
	room, err := site.BytecodeRoom(dir)
	if err != nil {
		return err
	}
	scratch, err := p.cache.scratch.New()
	if err != nil {
		return err
	}
	defer p.cache.scratch.Discard(scratch)
	spec := sandbox.Spec{Folders: scratch.Folders(), Software: p.Software}
	spec.Wheels, spec.Resources = dir, job.Resources{Memory: 2 << 30, Pids: 64, Disk: room}
	box, err := f.New(spec)
	if err != nil {
		return err
	}
	defer box.Close()
	command := sandbox.Command{Timeout: compileTimeout}
	command.Args = []string{
		"python3", "-I", "-S", "-X", "pycache_prefix=" + sandbox.WorkDir,
		"-m", "compileall", "-qq", fmt.Sprint("-j", min(runtime.NumCPU(), 4)), "-x", "/tests/", sandbox.WheelsDir,
	}
	defer watchBytecode(ctx, dir, spec.Work)()
	if _, err := box.Exec(ctx, command); err != nil {
		p.cache.logf("the wheel set gets no bytecode, so its imports are slower: %v", err)
		return ctx.Err()
	}
	return site.KeepBytecode(dir, spec.Work, sandbox.WheelsDir, room)
}

// watchBytecode reports how much of the source in dir has its bytecode in work, until stop is called.
func watchBytecode(ctx context.Context, dir, work string) (stop func()) {
	sources := map[string]int64{} // The size of the source, by the folder that it lies in.
	var total int64
	_ = filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && strings.HasSuffix(path, ".py") && !strings.Contains(path, "/tests/") {
			sources[strings.TrimPrefix(filepath.Dir(path), dir)] += info.Size()
			total += info.Size()
		}
		return nil
	})
	progress := meter.Start(ctx, meter.Compiling, total)
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			for folder, size := range sources {
				if _, err := os.Lstat(filepath.Join(work, sandbox.WheelsDir, folder)); err == nil {
					progress.Add(size)
					delete(sources, folder)
				}
			}
		}
	}()
	return func() {
		cancel()
		progress.End()
	}
}

// unpackFiles keeps one copy of equal files, such as the hundreds of names of busybox. Jobs cannot change them.
func unpackFiles(ctx context.Context, files job.Files, src *Source, dir string) (*tree.Index, error) {
	index, err := tree.Read(ctx, src, files.Index)
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return nil, err
	}
	distinct, copies := index.Distinct()
	if err := src.Unpack(ctx, index, distinct, dir); err != nil {
		return nil, err
	}
	return index, tree.LinkCopies(dir, copies)
}

// chownTree gives a tree to the jobs' user, so that they can read it whatever our umask is.
func chownTree(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return sandbox.Chown(path)
	})
}
