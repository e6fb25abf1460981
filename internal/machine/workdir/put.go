//go:build linux

package workdir

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/storage"
	"playpen/storage/tree"
)

// Put copies d's inputs into a sandbox whose processes may be running, over any files of the same names. It asks
// place for the path of each. As in a workspace that is not live, a file that is there already keeps its time.
func (d *Dir) Put(ctx context.Context, box *sandbox.Sandbox, place func(name string) string) error {
	defer d.awaitInputs()
	return d.PutAside(ctx, box, place)
}

// PutAside is Put for files that nothing will be built from, so that it need not wait for the clock.
func (d *Dir) PutAside(ctx context.Context, box *sandbox.Sandbox, place func(name string) string) error {
	return d.put(ctx, box, d.inputs.Entries(), place)
}

// awaitInputs returns once all that is written next will be newer than the inputs.
func (d *Dir) awaitInputs() { awaitFileClock(d.dated) }

func (d *Dir) put(ctx context.Context, box *sandbox.Sandbox, wanted []tree.Entry, place func(string) string) error {
	inputs, err := os.OpenRoot(d.work)
	if err != nil {
		return err
	}
	defer inputs.Close()
	p := &putter{Dir: d, from: inputs}
	defer p.leaveFolder()
	each := func(entries []tree.Entry, do func(e tree.Entry, dest string) error) error {
		return box.WithAccess(func(a sandbox.Access) error {
			p.access = a
			for _, e := range entries {
				if err := do(e, place(e.Path)); err != nil {
					return fmt.Errorf("cannot write %s: %w", place(e.Path), Reason(err))
				}
			}
			return nil
		})
	}
	if err := each(wanted, p.compare); err != nil {
		return err
	}
	if err := box.CheckRoom(p.growth); err != nil {
		return err
	}
	d.dated = time.Now()
	return each(p.changed, func(e tree.Entry, dest string) error { return p.put(ctx, e, dest) })
}

// Reason returns what is wrong with a file, without the name of the call and the path that the library adds.
func Reason(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

// A putter copies the inputs of one Dir. It keeps the last folder open, since the inputs are sorted.
type putter struct {
	*Dir
	access sandbox.Access
	from   *os.Root

	// changed lists the inputs that are not there yet, and growth is about how much more room they will take.
	changed []tree.Entry
	growth  int64

	folder     *os.Root
	folderPath string
}

func (p *putter) leaveFolder() {
	if p.folder != nil {
		p.folder.Close()
		p.folder = nil
	}
}

func (p *putter) enterFolder(dir string) (err error) {
	if p.folder == nil || p.folderPath != dir {
		p.leaveFolder()
		p.folder, err = MakeFolder(p.access, dir)
		p.folderPath = dir
	}
	return err
}

// MakeFolder opens a folder in a sandbox, and first makes it and those above it if they are missing.
func MakeFolder(a sandbox.Access, dir string) (*os.Root, error) {
	folder, err := a.OpenFolder(dir)
	above, name := path.Split(strings.TrimRight(dir, "/"))
	if !errors.Is(err, fs.ErrNotExist) || name == "" {
		return folder, err
	}
	parent, err := MakeFolder(a, above)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := parent.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return a.OpenFolder(dir)
}

// compare makes an input's folder, and notes the input as changed unless it is there already.
func (p *putter) compare(e tree.Entry, dest string) error {
	if e.Kind == tree.Folder {
		return p.enterFolder(dest)
	}
	dir, name := path.Split(dest)
	if err := p.enterFolder(dir); err != nil {
		return err
	}
	if there, err := p.folder.Lstat(name); err == nil {
		if p.keep(e, there) {
			return nil
		}
		awaitNewSecond(e, there)
	}
	p.changed = append(p.changed, e)
	p.growth += e.Content.Size
	return nil
}

func (p *putter) put(ctx context.Context, e tree.Entry, dest string) error {
	dir, name := path.Split(dest)
	if err := p.enterFolder(dir); err != nil {
		return err
	}
	// The new file takes its name in one step, so that no process reads half of it.
	draft := ".playpen-" + rand.Text()
	err := p.write(ctx, e, draft)
	if err == nil {
		err = p.folder.Rename(draft, name)
	}
	if err != nil {
		_ = p.folder.Remove(draft)
	}
	return err
}

// keep reports whether what is there has the input's content already, and if so gives it the input's mode.
func (p *putter) keep(e tree.Entry, there fs.FileInfo) bool {
	if e.Kind == tree.Link {
		target, _ := p.folder.Readlink(there.Name())
		return target == e.Target
	}
	if !there.Mode().IsRegular() || there.Size() != e.Content.Size {
		return false
	}
	f, err := p.folder.OpenFile(there.Name(), openToRead, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	if _, err := sandbox.CheckReadable(f); err != nil {
		return false
	}
	content, err := storage.Measure(io.LimitReader(f, e.Content.Size+1))
	return err == nil && content == e.Content && (there.Mode() == modeOf(e) || f.Chmod(modeOf(e)) == nil)
}

func modeOf(e tree.Entry) fs.FileMode {
	if e.Kind == tree.Executable {
		return 0o755
	}
	return 0o644
}

func (p *putter) write(ctx context.Context, e tree.Entry, name string) error {
	if e.Kind == tree.Link {
		return p.folder.Symlink(e.Target, name)
	}
	from, err := p.from.Open(e.Path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := p.folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = copyUpTo(ctx, to, from, e.Content.Size)
	if err := cmp.Or(err, to.Chmod(modeOf(e)), to.Close()); err != nil {
		return err
	}
	return p.folder.Chtimes(name, p.dateOf(e), p.dateOf(e))
}
