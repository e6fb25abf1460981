//go:build linux

package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox/limit"
)

// /dev/tty is the terminal of whoever opens it, and a job has none but those that it makes.
var devices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}

var generated = map[string]string{
	"/etc/passwd": fmt.Sprintf("playpen:x:%d:%[1]d::%s:/bin/sh\n", insideID, HomeDir) +
		"nobody:x:65534:65534::/nonexistent:/bin/false\n",
	"/etc/group":         fmt.Sprintf("playpen:x:%d:\nnogroup:x:65534:\n", insideID),
	"/etc/hostname":      "playpen\n",
	"/etc/hosts":         "127.0.0.1 localhost playpen\n::1 localhost\n",
	"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
	"/etc/resolv.conf":   "nameserver 127.0.0.1\n",
}

var generatedLinks = map[string]string{"/var/tmp": "../tmp", "/etc/mtab": "/proc/self/mounts"}

// A root is the parts of a sandbox's file system, not yet put together.
type root struct {
	binds    []bind
	overlays []overlay
	links    map[string]string
	hide     []string
	// image is the mount of Spec.Root, if there is one.
	image *bind
	// writableTop is the mount of Folders.Top, if there is one.
	writableTop *bind
	// settings is the copy in Spec.Settings, if there is one.
	settings *os.File
	// authority is as in Spec.
	authority string
	// path is the job's PATH.
	path   string
	limits limit.Config
	// realCgroup is set by enter, and says that the JVM will find the job's limits.
	realCgroup bool
}

// gather takes what only the runner's user may be able to reach.
func gather(spec setup) (_ *root, err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("make mounts private: %w", err)
	}
	r := &root{path: spec.Path, limits: spec.Limits, authority: spec.Authority, links: map[string]string{
		"/dev/fd": "/proc/self/fd", "/dev/stdin": "fd/0", "/dev/stdout": "fd/1", "/dev/stderr": "fd/2",
		"/dev/ptmx": "pts/ptmx",
	}}
	if spec.Root == "" {
		maps.Copy(r.links, generatedLinks)
		r.hide = shownOf(spec.Hide)
	} else {
		image, err := copyMount(spec.Root, "", readOnly)
		if err != nil {
			return nil, err
		}
		r.image = &image
	}
	if spec.Top != "" {
		folder, err := copyMount(spec.Top, "", writable)
		if err != nil {
			return nil, err
		}
		r.writableTop = &folder
	}
	if spec.Root == "" && spec.Settings != "" {
		if r.settings, err = openFolder(copiedSettings(spec.Settings)); err != nil {
			return nil, err
		}
	}
	var errs []error
	if spec.Wheels != "" {
		errs = append(errs, r.take(spec.Wheels, WheelsDir, readOnly))
	}
	for _, path := range devices {
		errs = append(errs, r.take(path, path, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_RDONLY))
	}
	errs = append(errs, r.take(spec.Work, WorkDir, writable), r.take(spec.Home, HomeDir, writable))
	errs = append(errs, r.take(spec.Temp, "/tmp", writable))
	return r, cmp.Or(errs...)
}

// shownOf returns where the folders would show in the sandbox.
func shownOf(folders []string) (shown []string) {
	for _, folder := range folders {
		folder, err := filepath.EvalSymlinks(folder)
		if err != nil {
			continue
		}
		for _, path := range allowed {
			if filepath.Dir(path) != "/" {
				continue
			}
			real, err := filepath.EvalSymlinks(path)
			if err == nil && !staysALink(path, real) && strings.HasPrefix(folder, real+"/") {
				shown = append(shown, path+strings.TrimPrefix(folder, real))
			}
		}
	}
	return shown
}

func (r *root) take(from, at string, attributes uint64) error {
	b, err := copyMount(from, at, attributes)
	if err == nil {
		r.binds = append(r.binds, b)
	}
	return err
}

// enter puts the root together in memory, and leaves the machine's behind.
func (r *root) enter() error {
	unix.Umask(0o022)
	var b builder
	// sealed lists the folders in memory, which become read-only at the end.
	var sealed []string
	withSys := true
	if r.image == nil {
		if err := r.addSystem(); err != nil {
			return err
		}
		sealed = []string{"/"}
	} else {
		b.place("/", r.image.attach)
		sealed = []string{"/dev", "/playpen"}
		// An image that an earlier release unpacked may have no /sys, or a link in its place.
		info, err := os.Lstat(top + "/sys")
		withSys = err == nil && info.IsDir()
		if withSys {
			sealed = append(sealed, "/sys")
		}
	}
	for _, path := range sealed {
		b.mount(path, "tmpfs", inert, "mode=755,size=4m")
	}
	r.placeParts(&b)
	for _, path := range r.hide {
		// One that we cannot reach is hidden already.
		if _, err := os.Stat(top + path); err == nil {
			b.mount(path, "tmpfs", inert|unix.MS_RDONLY, "mode=755,size=4k")
		}
	}
	r.realCgroup = b.mountKernelFolders(r.limits, withSys)
	// A little larger than the job's memory, so that filling it is named as passing that limit.
	b.mount("/dev/shm", "tmpfs", inert, fmt.Sprintf("mode=1777,size=%d", r.limits.Memory+1<<20))
	b.mount("/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")
	if b.err != nil {
		return b.err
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
	if r.authority != "" {
		if err := writeCertificates(certificatesFile, r.authority); err != nil {
			return err
		}
	}
	for _, path := range sealed {
		if err := unix.MountSetattr(unix.AT_FDCWD, path, 0, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	if r.writableTop != nil {
		if err := makeRootWritable(*r.writableTop); err != nil {
			return err
		}
	}
	return os.Chdir(WorkDir)
}

func (r *root) placeParts(b *builder) {
	// Mount points, links and files come first, since the settings make /etc read-only.
	for _, m := range r.binds {
		b.place(m.at, m.makeMountPoint)
	}
	for _, o := range r.overlays {
		b.place(o.at, makeFolder)
	}
	for path, target := range r.links {
		b.place(path, func(path string) error { return os.Symlink(target, path) })
	}
	if r.image == nil {
		for path, content := range generated {
			b.write(path, content)
		}
	}
	if r.settings != nil {
		b.place("/etc", r.addSettings)
	}
	for _, m := range r.binds {
		b.place(m.at, m.move)
	}
	for _, o := range r.overlays {
		b.place(o.at, o.attach)
	}
}

// addSettings shows the copied settings beneath what is in etc already.
func (r *root) addSettings(etc string) error {
	defer r.settings.Close()
	own, err := openFolder(etc)
	if err != nil {
		return err
	}
	defer own.Close()
	err = mountLayers(etc, own, r.settings)
	if errors.Is(err, unix.EINVAL) {
		return nil // Overlayfs refuses the file system of the runner's folder. Most jobs need none of the settings.
	}
	return err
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
