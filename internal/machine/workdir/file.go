//go:build linux

package workdir

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/tree"
)

// The functions in this file do to one path what a program in the sandbox would. Their errors are that program's too.

// openRegular opens a regular file. It looks first, because opening a device can have an effect of its own.
func openRegular(a sandbox.Access, name string, flags int) (*os.File, fs.FileInfo, error) {
	there, err := a.Open(name, openToLook)
	if err != nil {
		return nil, nil, err
	}
	defer there.Close()
	if info, err := there.Stat(); err == nil && info.IsDir() {
		return nil, nil, syscall.EISDIR
	}
	if _, err := sandbox.CheckReadable(there); err != nil {
		return nil, nil, err
	}
	file, err := a.Open(name, flags|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return nil, nil, err
	}
	info, err := sandbox.CheckReadable(file)
	if err != nil {
		file.Close()
	}
	return file, info, err
}

// AddWhole copies one file, if it is small enough to be held in memory.
func (s *Snapshot) AddWhole(ctx context.Context, a sandbox.Access, name string) error {
	file, info, err := openRegular(a, name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if info.Size() > job.MaxReadSize {
		return syscall.EFBIG
	}
	return s.Add(ctx, "file", file, info.Size())
}

// WriteFile gives a file that content, and makes it and its folders if they are missing. A file that is there keeps
// its mode, and a link is followed.
func WriteFile(ctx context.Context, a sandbox.Access, name string, content io.Reader, size int64) error {
	file, info, err := openRegular(a, name, os.O_WRONLY)
	if err == nil {
		awaitNewSecond(tree.Entry{Content: storage.Ref{Size: size}}, info)
	} else if errors.Is(err, fs.ErrNotExist) {
		file, err = createFile(a, name)
	}
	if err != nil {
		return err
	}
	if err = file.Truncate(0); err == nil {
		_, err = copyUpTo(ctx, file, content, size)
	}
	return cmp.Or(err, file.Close())
}

func createFile(a sandbox.Access, name string) (*os.File, error) {
	dir, _ := path.Split(name)
	folder, err := MakeFolder(a, dir)
	if err != nil {
		return nil, err
	}
	folder.Close()
	file, err := a.Open(name, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY)
	if err != nil {
		return nil, err
	}
	if _, err = sandbox.CheckReadable(file); err == nil {
		err = file.Chmod(0o644) // The runner's umask is not the job's.
	}
	if err != nil {
		file.Close()
	}
	return file, err
}

// Stat describes what is at a path.
func Stat(a sandbox.Access, name string) (job.FileInfo, error) {
	info, err := statAt(a, name, 0)
	if err != nil {
		return job.FileInfo{}, err
	}
	own, err := statAt(a, name, syscall.O_NOFOLLOW)
	if err != nil {
		return job.FileInfo{}, err
	}
	return fileInfo(own, info), nil
}

func statAt(a sandbox.Access, name string, flags int) (fs.FileInfo, error) {
	there, err := a.Open(name, openToLook|flags)
	if err != nil {
		return nil, err
	}
	defer there.Close()
	return there.Stat()
}

// fileInfo describes a file from what lstat and stat say of it.
func fileInfo(own, followed fs.FileInfo) job.FileInfo {
	return job.FileInfo{
		Name: own.Name(), IsLink: own.Mode().Type() == fs.ModeSymlink, IsFolder: followed.IsDir(),
		Size: followed.Size(), Mode: uint32(followed.Mode().Perm()), Modified: followed.ModTime(),
	}
}

// ListFolder describes what is in a folder, sorted by name.
func ListFolder(a sandbox.Access, dir string) ([]job.FileInfo, error) {
	folder, err := a.OpenFolder(dir)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	entries, err := new(walker).list(folder)
	listed := make([]job.FileInfo, len(entries))
	for i, own := range entries {
		listed[i] = fileInfo(own, own)
		if !listed[i].IsLink {
			continue
		}
		if followed, err := statAt(a, dir+"/"+own.Name(), 0); err == nil {
			listed[i] = fileInfo(own, followed)
		}
	}
	slices.SortFunc(listed, func(a, b job.FileInfo) int { return strings.Compare(a.Name, b.Name) })
	return listed, err
}

// Delete removes a file, a link, or a folder with all that is in it. It refuses the working folder and those above.
func Delete(a sandbox.Access, name string) error {
	dir, last := path.Split(strings.TrimRight(name, "/"))
	there, err := statAt(a, dir+last, syscall.O_NOFOLLOW)
	if err != nil {
		return err
	}
	if last == "" || last == "." || last == ".." || holdsWorkingFolder(a, there) {
		return syscall.EINVAL
	}
	if isMountPoint(a, dir+last) { // The runner is outside the sandbox's mounts, so the kernel would let it.
		return syscall.EBUSY
	}
	folder, err := a.OpenFolder(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.RemoveAll(last)
}

func isMountPoint(a sandbox.Access, name string) bool {
	there, err := a.Open(name, openToLook|syscall.O_NOFOLLOW)
	if err != nil {
		return false
	}
	defer there.Close()
	var info unix.Statx_t
	err = unix.Statx(int(there.Fd()), "", unix.AT_EMPTY_PATH, 0, &info)
	return err == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

func holdsWorkingFolder(a sandbox.Access, folder fs.FileInfo) bool {
	var below fs.FileInfo
	for dir := "."; ; dir += "/.." {
		here, err := statAt(a, dir, 0)
		if err != nil || os.SameFile(here, below) { // Only the root is its own parent.
			return false
		}
		if os.SameFile(here, folder) {
			return true
		}
		below = here
	}
}
