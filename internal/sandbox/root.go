//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// allowed is all of the machine that a job sees, read-only. Under /etc it names only
// what programs need to start, and nothing that holds secrets or describes the network.
var allowed = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*",
	"/etc/os-release", "/etc/debian_version", "/etc/localtime", "/etc/mime.types", "/etc/protocols", "/etc/services",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
	"/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/crypto-policies",
	"/etc/fonts", "/etc/matplotlibrc", "/etc/python3*", "/etc/perl", "/etc/R", "/etc/java*",
}

var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

var generated = map[string]string{
	"/etc/passwd":        fmt.Sprintf("playpen:x:%d:%[1]d::%s:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n", insideID, HomeDir),
	"/etc/group":         fmt.Sprintf("playpen:x:%d:\nnogroup:x:65534:\n", insideID),
	"/etc/hostname":      "playpen\n",
	"/etc/hosts":         "127.0.0.1 localhost playpen\n::1 localhost\n",
	"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	"/etc/resolv.conf":   "nameserver 127.0.0.1\n",
}

var generatedLinks = map[string]string{"/var/tmp": "../tmp", "/etc/mtab": "/proc/self/mounts"}

// A root is the parts of a sandbox's file system, not yet put together.
type root struct {
	binds []bind
	links map[string]string
	hide  []string
	// image is the mount of Spec.Root, if there is one.
	image *bind
	// path is the job's PATH, and shm the size of its /dev/shm.
	path string
	shm  int64
}

// A bind is a detached copy of a mount.
type bind struct {
	fd   int
	at   string
	file bool
}

func gather(spec Spec) (*root, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	r := &root{path: spec.Path, shm: spec.Terms.Memory, links: map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2", "/dev/ptmx": "pts/ptmx",
	}}
	const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	var errs []error
	system := allowed
	if spec.Root == "" {
		maps.Copy(r.links, generatedLinks)
		r.hide = shownOf(spec.Hide)
	} else if err := r.take(spec.Root, "", inert|unix.MOUNT_ATTR_RDONLY); err != nil {
		return nil, err
	} else {
		r.image, r.binds, system = &r.binds[0], nil, nil
	}
	if spec.Wheels != "" {
		errs = append(errs, r.take(spec.Wheels, WheelsDir, inert|unix.MOUNT_ATTR_RDONLY))
	}
	for _, pattern := range system {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			// A link at the top stays one, as in /bin -> usr/bin. Those under /etc may
			// lead outside the list, so the file itself is lent.
			if target, err := os.Readlink(path); err == nil && filepath.Dir(path) == "/" && strings.HasPrefix(strings.TrimPrefix(target, "/"), "usr/") {
				r.links[path] = target
			} else if err := r.take(path, path, inert|unix.MOUNT_ATTR_RDONLY); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EACCES) {
				errs = append(errs, err)
			}
		}
	}
	for _, path := range devices {
		errs = append(errs, r.take(path, path, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_RDONLY))
	}
	errs = append(errs, r.take(spec.Work, WorkDir, inert), r.take(spec.Home, HomeDir, inert), r.take(spec.Temp, "/tmp", inert))
	for _, err := range errs {
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// shownOf returns where the folders would show in the sandbox.
func shownOf(folders []string) (shown []string) {
	for _, folder := range folders {
		folder, err := filepath.EvalSymlinks(folder)
		if err != nil {
			continue
		}
		for _, top := range allowed {
			if real, err := filepath.EvalSymlinks(top); err == nil && filepath.Dir(top) == "/" && strings.HasPrefix(folder, real+"/") {
				shown = append(shown, top+strings.TrimPrefix(folder, real))
			}
		}
	}
	return shown
}

func (r *root) take(from, at string, attributes uint64) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err == nil {
		err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attributes})
	}
	if err != nil {
		return &fs.PathError{Op: "bind", Path: from, Err: err}
	}
	r.binds = append(r.binds, bind{fd: fd, at: at, file: !info.IsDir()})
	return nil
}

// enter puts the root together in memory, and leaves the machine's behind.
func (r *root) enter() error {
	// Any folder will do to build on, since only this namespace sees it covered.
	const top = "/dev"
	const inert = unix.MS_NOSUID | unix.MS_NODEV
	unix.Umask(0o022)
	var err error
	// place does nothing once something has failed.
	place := func(path string, do func(path string) error) {
		if err == nil {
			if err = os.MkdirAll(filepath.Dir(top+path), 0o755); err == nil {
				err = do(top + path)
			}
			if err != nil {
				err = fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	mount := func(path, kind string, flags uintptr, options string) {
		place(path+"/", func(path string) error { return unix.Mount(kind, path, kind, flags, options) })
	}

	files, sealed := generated, []string{"/"}
	if r.image == nil {
		mount("", "tmpfs", inert, "mode=755,size=1m")
	} else {
		files, sealed = nil, []string{"/dev", "/playpen"}
		place("/", r.image.attach)
		for _, path := range sealed {
			mount(path, "tmpfs", inert, "mode=755,size=1m")
		}
	}
	for _, b := range r.binds {
		place(b.at, b.attach)
	}
	for path, target := range r.links {
		place(path, func(path string) error { return os.Symlink(target, path) })
	}
	for path, content := range files {
		place(path, func(path string) error { return os.WriteFile(path, []byte(content), 0o644) })
	}
	for _, path := range r.hide {
		// One that we cannot reach is hidden already.
		if _, statErr := os.Stat(top + path); statErr == nil {
			mount(path, "tmpfs", inert|unix.MS_RDONLY, "mode=755,size=4k")
		}
	}
	mount("/proc", "proc", inert|unix.MS_NOEXEC, "")
	// A little larger than the job's memory, so that filling it is named as passing that limit.
	mount("/dev/shm", "tmpfs", inert, fmt.Sprintf("mode=1777,size=%d", r.shm+1<<20))
	mount("/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")
	if err != nil {
		return err
	}
	if err := pivot(top); err != nil {
		return err
	}
	// Only now do an image's links lead where they will for the job.
	if python, err := find("python3", r.path); err == nil {
		if err := errors.Join(os.MkdirAll(shimDir, 0o755), os.Symlink(python, shimDir+"/python")); err != nil {
			return err
		}
	}
	for _, path := range sealed {
		if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	return os.Chdir(WorkDir)
}

func (b bind) attach(path string) error {
	defer unix.Close(b.fd)
	var err error
	if b.file {
		err = os.WriteFile(path, nil, 0o644)
	} else {
		err = os.MkdirAll(path, 0o755)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(b.fd, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func pivot(top string) error {
	if err := os.Chdir(top); err != nil {
		return err
	}
	// The old root ends up on top of the new one, from where it is taken off.
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}
