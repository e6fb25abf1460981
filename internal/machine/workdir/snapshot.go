//go:build linux

package workdir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

func walkAt(a sandbox.Access, dir string, w *walker) error {
	folder, err := a.OpenFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	w.walk(folder, ".")
	return nil
}

// A Snapshot is outputs that were copied out of a live sandbox, so that they stay as they are while they are sent.
type Snapshot struct {
	*Outputs
	copies *os.Root
}

// NewSnapshot returns an empty Snapshot in d, for up to room bytes. Close it when it is complete.
func (d *Dir) NewSnapshot(room int64) (*Snapshot, error) {
	copies, err := os.OpenRoot(d.temp) // It belongs to the job's user, and no live sandbox shows it.
	return &Snapshot{newOutputs(d.temp, room), copies}, err
}

// Close leaves the copies in place.
func (s *Snapshot) Close() { s.copies.Close() }

// AddChanges copies the files that match globs and differ from l, and brings l up to date.
func (s *Snapshot) AddChanges(ctx context.Context, box *sandbox.Sandbox, globs []string, l *Listing) {
	s.Searched = time.Now().UnixNano()
	w := s.walker(globs, l.taken)
	w.visit = func(f found) {
		if !l.note(f.path, f) {
			return
		}
		next := len(s.Files)
		if s.addFound(ctx, f); len(s.Files) > next {
			s.Files[next].Executable = f.Mode()&0o100 != 0
		}
	}
	err := box.WithAccess(func(a sandbox.Access) error {
		err := l.search(a, w)
		s.addDeleted(a, l.takeMissed())
		return err
	})
	if err != nil {
		s.Skip(".", err)
	}
}

// addDeleted lists those of the files that are gone. It looks at each, since a search may have passed over one.
func (s *Snapshot) addDeleted(a sandbox.Access, missed []string) {
	for _, name := range missed {
		if len(s.Deleted) == job.MaxOutputs {
			return
		}
		info, err := statAt(a, name, syscall.O_NOFOLLOW)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && info.IsDir() {
			s.Deleted = append(s.Deleted, wire.File{Name: []byte(name)})
		}
	}
}

// AddPath copies the file at a path under its last name, or else all that is in the folder there.
func (s *Snapshot) AddPath(ctx context.Context, box *sandbox.Sandbox, from string) (isFolder bool, _ error) {
	err := box.WithAccess(func(a sandbox.Access) error {
		file, _, err := openRegular(a, from, os.O_RDONLY)
		if isFolder = errors.Is(err, syscall.EISDIR); isFolder {
			w := s.walker(nil, time.Time{})
			w.withTools, w.visit = true, func(f found) { s.addFound(ctx, f) }
			return walkAt(a, from, w)
		} else if err != nil {
			return err
		}
		defer file.Close()
		return s.addFile(ctx, path.Base(from), file)
	})
	return isFolder, err
}

// The flags with which a job's file is opened. Neither waits for a named pipe.
const (
	openToLook = unix.O_PATH
	openToRead = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY
)

func (s *Snapshot) addFound(ctx context.Context, f found) {
	err := checkRegular(f)
	if err == nil {
		var file *os.File
		if file, err = f.folder.OpenFile(f.Name(), openToRead, 0); err == nil {
			defer file.Close()
			err = s.addFile(ctx, f.path, file)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // One that has just been removed is no output.
		s.Skip(f.path, err)
	}
}

// addFile takes no more than the file holds when it is opened, since it may never stop growing.
func (s *Snapshot) addFile(ctx context.Context, name string, file *os.File) error {
	info, err := sandbox.CheckReadable(file)
	if err != nil {
		return err
	}
	return s.Add(ctx, name, file, info.Size())
}

// Add copies up to size bytes as the output of that name.
func (s *Snapshot) Add(ctx context.Context, name string, from io.Reader, size int64) error {
	if err := s.checkRoom(size); err != nil {
		return err
	}
	if err := s.copies.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	to, err := s.copies.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	copied, err := copyUpTo(ctx, to, from, size)
	if err := errors.Join(err, to.Close()); err != nil {
		_ = s.copies.Remove(name)
		return err
	}
	s.add(name, copied)
	return nil
}

// Has reports whether there is an output, or a folder of outputs, of that name.
func (s *Snapshot) Has(name string) bool {
	_, err := s.copies.Lstat(name)
	return err == nil
}

// copyUpTo copies in steps, between which it gives up if ctx has ended.
func copyUpTo(ctx context.Context, to io.Writer, from io.Reader, size int64) (copied int64, _ error) {
	const step = 16 << 20
	for copied < size {
		if ctx.Err() != nil {
			return copied, context.Cause(ctx)
		}
		n, err := io.CopyN(to, from, min(step, size-copied))
		copied += n
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return copied, err
		}
	}
	return copied, nil
}
