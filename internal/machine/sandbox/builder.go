//go:build linux

package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// top is where the root is put together. Any folder will do, since only this namespace sees it covered.
const top = "/dev"

const (
	// inert are the flags of a new mount, on which no device and no set-user-ID bit works.
	inert = unix.MS_NOSUID | unix.MS_NODEV
	// writable and readOnly are the attributes of such a bind.
	writable = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnly = writable | unix.MOUNT_ATTR_RDONLY
)

// A builder puts things under top, by the paths that the job will see. It does nothing once something has failed.
type builder struct{ err error }

// place makes the folders that lead to path, and calls do with where it really is.
func (b *builder) place(path string, do func(path string) error) {
	if b.err != nil {
		return
	}
	err := os.MkdirAll(filepath.Dir(top+path), 0o755)
	if err == nil {
		err = do(top + path)
	}
	if err != nil {
		b.err = fmt.Errorf("%s: %w", path, err)
	}
}

func (b *builder) mount(path, kind string, flags uintptr, options string) {
	b.place(path+"/", func(path string) error { return unix.Mount(kind, path, kind, flags, options) })
}

func (b *builder) write(path, content string) {
	b.place(path, func(path string) error { return os.WriteFile(path, []byte(content), 0o644) })
}

// copyMount returns a read-only bind of what has been put at path.
func (b *builder) copyMount(path string) (copied bind) {
	b.place(path, func(from string) (err error) {
		copied, err = copyMount(from, path, readOnly)
		return err
	})
	return copied
}

// cover mounts m over what is at its path, if anything is.
func (b *builder) cover(m bind) {
	if unix.Access(top+m.at, unix.F_OK) == nil {
		b.place(m.at, m.move)
	} else if b.err == nil {
		unix.Close(m.fd)
	}
}

// A bind is a detached copy of a mount.
type bind struct {
	fd   int
	at   string
	file bool
}

func copyMount(from, at string, attributes uint64) (bind, error) {
	info, err := os.Stat(from)
	if err != nil {
		return bind{}, err
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return bind{}, &fs.PathError{Op: "bind", Path: from, Err: err}
	}
	return bind{fd: fd, at: at, file: !info.IsDir()}, nil
}

// attach makes a mount point at path, and mounts b there.
func (b bind) attach(path string) error {
	if err := b.makeMountPoint(path); err != nil {
		return err
	}
	return b.move(path)
}

func (b bind) makeMountPoint(path string) error {
	if b.file {
		return os.WriteFile(path, nil, 0o644)
	}
	return makeFolder(path)
}

func (b bind) move(path string) error {
	defer unix.Close(b.fd)
	return unix.MoveMount(b.fd, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func makeFolder(path string) error { return os.MkdirAll(path, 0o755) }
