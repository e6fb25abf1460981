//go:build linux

package sandbox

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Debian records in these files the MD5 of each file that a package ships for /etc.
const (
	dpkgRecord = "/var/lib/dpkg/status"
	ucfRecord  = "/var/lib/ucf/hashfile"
)

// machineOnly names what under /etc is about the machine's services, logins and network. No job needs it.
var machineOnly = []string{
	"apparmor.d", "apt", "cron.d", "cron.daily", "cron.weekly", "default", "dhcp", "init.d", "logrotate.d",
	"network", "NetworkManager", "pam.d", "security", "ssh", "sudoers", "sudoers.d", "systemd",
}

// A setting is a folder, a link or a file under /etc. Content is a link's target, or a file's text.
type setting struct {
	mode    fs.FileMode
	content string
}

// copySettings keeps in dir a copy of the settings that are as Debian's packages ship them.
// Such a file is public, while one that somebody has edited or added may hold a password.
// The copy is brought up to date when packages change, and after a boot.
func copySettings(dir string) error {
	copied, stampFile := copiedSettings(dir), filepath.Join(dir, "stamp")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Sandboxes are built side by side, and by several processes.
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return err
	}
	// Nothing here is synced to the disk, so a copy from before a power cut is not trusted.
	stamp := sysctl("kernel.random.boot_id") + "\n" + identities("/etc", dpkgRecord, ucfRecord)
	if old, _ := os.ReadFile(stampFile); string(old) == stamp && unix.Access(copied, unix.F_OK) == nil {
		return nil
	}
	if err := mirror(copied, shippedSettings("/")); err != nil {
		return err
	}
	return os.WriteFile(stampFile, []byte(stamp), 0o600)
}

func copiedSettings(dir string) string { return filepath.Join(dir, "etc") }

// shippedSettings returns the unchanged settings of the system at root that every user may read,
// with the folders and links around them. They are named by their paths within /etc.
func shippedSettings(root string) map[string]setting {
	sums := shippedSums(root)
	wanted := map[string]bool{".": true}
	for name := range sums {
		first, _, _ := strings.Cut(name, "/")
		wanted[first] = !slices.Contains(machineOnly, first)
	}
	etc := filepath.Join(root, "etc")
	found := map[string]setting{".": {mode: fs.ModeDir | 0o755}}
	_ = fs.WalkDir(os.DirFS(etc), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fs.SkipDir
		}
		first, _, _ := strings.Cut(name, "/")
		if wanted[first] && !isAllowed(filepath.Join("/etc", name)) {
			if s, public := readSetting(filepath.Join(etc, name), sums[name]); public {
				found[name] = s
				return nil
			}
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return found
}

// readSetting reports whether a job may see what is at path. A file must have that MD5.
func readSetting(path, sum string) (_ setting, public bool) {
	info, err := os.Lstat(path)
	if err != nil || info.Mode()&0o004 == 0 {
		return setting{}, false
	}
	switch {
	case info.IsDir():
		return setting{mode: fs.ModeDir | 0o755}, info.Mode()&0o001 != 0
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := os.Readlink(path)
		return setting{fs.ModeSymlink, target}, err == nil
	case info.Mode().IsRegular() && sum != "":
		data, err := os.ReadFile(path)
		unchanged := err == nil && fmt.Sprintf("%x", md5.Sum(data)) == sum
		return setting{0o644 | info.Mode()&0o111, string(data)}, unchanged
	}
	return setting{}, false
}

// shippedSums returns the MD5 that each file had in its package, by its path within /etc.
func shippedSums(root string) map[string]string {
	sums := map[string]string{}
	// dpkg's lines are " /etc/PATH SUM", at times with a word such as "obsolete" after it.
	record, _ := os.ReadFile(filepath.Join(root, dpkgRecord))
	for line := range bytes.Lines(record) {
		rest, isSetting := bytes.CutPrefix(line, []byte(" /etc/"))
		if !isSetting {
			continue
		}
		entry := strings.TrimSuffix(strings.TrimSpace(string(rest)), " obsolete")
		if space := strings.LastIndexByte(entry, ' '); space > 0 {
			sums[entry[:space]] = entry[space+1:]
		}
	}
	// ucf's lines are "SUM  /etc/PATH".
	record, _ = os.ReadFile(filepath.Join(root, ucfRecord))
	for line := range strings.Lines(string(record)) {
		if sum, name, isSetting := strings.Cut(strings.TrimSpace(line), "  /etc/"); isSetting {
			sums[name] = sum
		}
	}
	return sums
}

// mirror makes dir hold exactly those settings. It leaves alone what is right already, which jobs may be using.
func mirror(dir string, settings map[string]setting) error {
	missing := maps.Clone(settings)
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, _ := filepath.Rel(dir, path)
		want, wanted := settings[name]
		have, readable := readSetting(path, fmt.Sprintf("%x", md5.Sum([]byte(want.content))))
		if wanted && readable && have == want {
			delete(missing, name)
			return nil
		}
		if err := os.RemoveAll(path); err != nil || !entry.IsDir() {
			return err
		}
		return fs.SkipDir
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeFolder(dir); err != nil {
		return err
	}
	// In this order, a folder comes before what it holds.
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if err := missing[name].create(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (s setting) create(path string) error {
	var err error
	switch s.mode.Type() {
	case fs.ModeSymlink:
		return os.Symlink(s.content, path)
	case fs.ModeDir:
		err = os.MkdirAll(path, s.mode)
	default:
		err = os.WriteFile(path, []byte(s.content), s.mode)
	}
	if err != nil {
		return err
	}
	return os.Chmod(path, s.mode) // The runner's umask must not close it to the job.
}
