//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// allowed is what a job sees of the machine as it is, read-only. No entry may lie within another.
// Under /etc it names nothing that holds secrets or describes the network; see also copySettings.
var allowed = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/opt",
	// Nix's store, and the links into it that name the installed programs.
	"/nix/store", "/nix/var/nix/profiles/default", "/run/current-system", "/etc/static",
	// The loader, and the system's own tables.
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/ld-musl-*",
	"/etc/os-release", "/etc/debian_version", "/etc/localtime", "/etc/timezone",
	"/etc/mime.types", "/etc/protocols", "/etc/services",
	// Certificates, where Debian, Arch, Fedora and openSUSE keep them.
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates",
	"/etc/pki/ca-trust", "/etc/pki/java", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem",
	"/etc/pki/tls/openssl.cnf", "/etc/pki/tls/openssl.d", "/etc/pki/tls/ct_log_list.cnf", "/etc/crypto-policies",
	"/etc/ssl/ca-bundle.pem", "/var/lib/ca-certificates",
	// Interpreters and fonts.
	"/etc/fonts", "/etc/matplotlibrc", "/etc/python3*", "/etc/perl", "/etc/R", "/etc/java*",
	// What Debian's packages generate as they are installed, and cannot work without.
	"/etc/papersize", "/etc/xml", "/etc/sgml", "/etc/texmf", "/var/lib/texmf", "/var/lib/sgml-base",
	"/var/lib/ghostscript", "/var/lib/aspell", "/var/lib/ghc",
}

// isAllowed reports whether an absolute path is on the allow list, or within a folder that is.
func isAllowed(path string) bool {
	for ; len(path) > 1; path = filepath.Dir(path) {
		matches := func(pattern string) bool {
			matched, _ := filepath.Match(pattern, path)
			return matched
		}
		if slices.ContainsFunc(allowed, matches) {
			return true
		}
	}
	return false
}

// staysALink reports whether path is a link that the job can follow to real. The target of any other takes its place.
func staysALink(path, real string) bool { return real != path && isAllowed(real) }

// An overlay shows a folder of the machine's through overlayfs. A read-only bind mount would let
// a job use the sockets and named pipes in that folder. The kernel finds their other ends by inode,
// and an overlay has inodes of its own, so there they lead nowhere, whenever they were made.
type overlay struct{ from, at string }

// addSystem adds what the allow list names. It must run as the job's user, so that it
// lists no folder that the job could not.
func (r *root) addSystem() error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for _, pattern := range allowed {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			real, err := filepath.EvalSymlinks(path)
			if err != nil {
				continue
			}
			if staysALink(path, real) {
				r.links[path] = real
			} else if err := r.show(real, path, mounts); err != nil {
				return err
			}
		}
	}
	return nil
}

// show adds a file, link or folder of the machine's. It leaves out sockets, named pipes and devices.
func (r *root) show(from, at string, mounts []*mountinfo.Info) error {
	if awaitsAutomount(from, mounts) {
		return nil
	}
	info, err := os.Lstat(from)
	if err != nil {
		return ignoreUnreachable(err)
	}
	isBelow := func(m *mountinfo.Info) bool { return strings.HasPrefix(m.Mountpoint, from+"/") }
	switch {
	case info.Mode().IsRegular():
		err = r.take(from, at, readOnly)
	case info.Mode().Type() == fs.ModeSymlink:
		var target string
		if target, err = os.Readlink(from); err == nil {
			r.links[at] = target
		}
	case !info.IsDir():
	case slices.ContainsFunc(mounts, isBelow):
		// In a user namespace, the kernel makes no overlay of a folder that has mounts below it.
		err = r.showEntries(from, at, mounts)
	case isFAT(from):
		// FAT cannot be overlaid, and cannot hold sockets or pipes either.
		err = r.take(from, at, readOnly)
	default:
		r.overlays = append(r.overlays, overlay{from, at})
	}
	return ignoreUnreachable(err)
}

func (r *root) showEntries(from, at string, mounts []*mountinfo.Info) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := r.show(filepath.Join(from, entry.Name()), filepath.Join(at, entry.Name()), mounts); err != nil {
			return err
		}
	}
	return nil
}

// awaitsAutomount reports whether opening path would wait for a mount, which could not appear in this namespace.
func awaitsAutomount(path string, mounts []*mountinfo.Info) bool {
	for _, m := range slices.Backward(mounts) {
		if m.Mountpoint == path {
			return m.FSType == "autofs"
		}
	}
	return false
}

func isFAT(path string) bool {
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	return stat.Type == unix.MSDOS_SUPER_MAGIC || stat.Type == unix.EXFAT_SUPER_MAGIC
}

// ignoreUnreachable passes over what has gone, what is closed to the job, and a mount whose server or disk has gone.
func ignoreUnreachable(err error) error {
	for _, reason := range []error{unix.ENOENT, unix.EACCES, unix.ENOTCONN, unix.ESTALE, unix.EHOSTDOWN, unix.EIO} {
		if errors.Is(err, reason) {
			return nil
		}
	}
	return err
}

// attach mounts the overlay on the folder at path.
func (o overlay) attach(path string) error {
	machine, err := openFolder(o.from)
	if err != nil {
		return ignoreUnreachable(err)
	}
	defer machine.Close()
	own, err := openFolder(path)
	if err != nil {
		return err
	}
	defer own.Close()
	// An overlay needs two layers. The empty mount point serves as the second.
	err = mountLayers(path, machine, own)
	if errors.Is(err, unix.EINVAL) && o.at != "/usr" {
		return nil // Overlayfs refuses this file system. The folder stays empty, and jobs that do not need it run.
	}
	return err
}

// mountLayers mounts at path what is in two folders. Where both have a name, the first wins.
func mountLayers(path string, first, second *os.File) error {
	// Descriptors stand for the folders, whose names might hold the commas and colons of these options.
	options := fmt.Sprintf("lowerdir=/proc/self/fd/%d:/proc/self/fd/%d", first.Fd(), second.Fd())
	if err := unix.Mount("overlay", path, "overlay", inert|unix.MS_RDONLY, options); err != nil {
		return fmt.Errorf("%s: %w", overlayFailure, err)
	}
	return nil
}

const overlayFailure = "mount an overlay"

func openFolder(path string) (*os.File, error) {
	return os.OpenFile(path, unix.O_PATH|unix.O_DIRECTORY, 0)
}
