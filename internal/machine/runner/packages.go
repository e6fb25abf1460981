//go:build linux

package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/provisioning/site"
)

const compileTimeout = 10 * time.Minute

// addPackages gives spec the order's container and wheel set, unpacked and verified.
func (t *task) addPackages(spec *sandbox.Spec, link *uplink.Link) (err error) {
	if t.order.Container != "" {
		var image job.Container
		image, spec.Root, err = use(t, link, t.order.Container, "", func(image job.Container, dir string, src *supply) error {
			if image.Arch != runtime.GOARCH {
				const advice = "build or pull the image with --platform linux/%[2]s, and add it again with that flag"
				return fmt.Errorf("it is built for %.20s and this machine is %s; "+advice, image.Arch, runtime.GOARCH)
			}
			index, err := unpackFiles(t.ctx, image.Files, src, dir)
			if err != nil {
				return err
			}
			if err := site.AddToImage(dir, index); err != nil {
				return err
			}
			if err := sandbox.PrepareRoot(dir); err != nil {
				return err
			}
			return lendTree(dir)
		})
		if err != nil {
			return fmt.Errorf("container %w", err)
		}
		spec.Path, spec.ImageEnv = image.Env["PATH"], maps.Clone(image.Env)
		for _, ours := range []string{"PATH", "HOME", "USER"} {
			delete(spec.ImageEnv, ours)
		}
	}
	if t.order.Wheels != "" {
		// A container's Python may be hostile, so what it has compiled serves it alone.
		_, spec.Wheels, err = use(t, link, t.order.Wheels, t.order.Container, func(set job.Wheels, dir string, src *supply) error {
			if _, err := unpackFiles(t.ctx, set.Files, src, filepath.Join(dir, site.Wheels)); err != nil {
				return err
			}
			if err := site.Install(t.ctx, dir, set, spec.Root != ""); err != nil {
				return err
			}
			if err := lendTree(dir); err != nil {
				return err
			}
			if err := t.compile(*spec, dir); err != nil {
				return err
			}
			return lendTree(dir)
		})
		if err != nil {
			return fmt.Errorf("wheel set %w", err)
		}
	}
	return nil
}

// addStartupFiles lets each Python of a job find its wheel set whatever becomes of PYTHONPATH.
func addStartupFiles(spec sandbox.Spec) error {
	home, err := os.OpenRoot(spec.Home)
	if err != nil {
		return err
	}
	defer home.Close()
	lend := func(name string) error { return sandbox.Lend(filepath.Join(spec.Home, name)) }
	for _, python := range site.Pythons(cmp.Or(spec.Root, "/")) {
		if err := site.AddToHome(home, python, lend); err != nil {
			return err
		}
	}
	return nil
}

// compile makes the bytecode of an installed set, which jobs cannot do on a read-only mount
// and would otherwise pay for at each import. It needs a Python, but works without.
// That Python may be hostile, so it sees the set as a job does, and writes elsewhere.
func (t *task) compile(spec sandbox.Spec, dir string) error {
	room, err := site.BytecodeRoom(dir)
	if err != nil {
		return err
	}
	s, err := t.newScratch()
	if err != nil {
		return err
	}
	defer func() { _ = s.remove() }()
	s.lendTo(&spec)
	var bounded order
	spec.Wheels, bounded.Command = dir, []string{
		"python3", "-I", "-S", "-X", "pycache_prefix=" + sandbox.WorkDir,
		"-m", "compileall", "-qq", fmt.Sprint("-j", min(runtime.NumCPU(), 4)), "-x", "/tests/", sandbox.WheelsDir,
	}
	bounded.Limits.Resources = job.Resources{Memory: 2 << 30, Pids: 64, Disk: room}
	c, err := t.newCage(spec, bounded)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.assign(spec, bounded, 0); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(t.ctx, compileTimeout)
	defer cancel()
	if _, err := c.run(ctx); err != nil {
		t.Logf("the wheel set gets no bytecode, so its imports are slower: %v", err)
		return t.ctx.Err()
	}
	return site.KeepBytecode(dir, s.work, sandbox.WheelsDir, room)
}
