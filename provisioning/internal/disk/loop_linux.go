package disk

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// sysDir returns a block device's folder in sysfs, with a slash at its end.
func sysDir(info fs.FileInfo) string {
	id := info.Sys().(*syscall.Stat_t).Rdev
	return fmt.Sprintf("/sys/dev/block/%d:%d/", unix.Major(id), unix.Minor(id))
}

// checkNoLoop refuses what backs a loop device, which takes no lock on it.
func checkNoLoop(path string, info fs.FileInfo) error { return checkLoops(path, info, "") }

// checkBacking refuses the loop device at sys if its file is in use in another way too.
func checkBacking(path, sys string) error {
	info, err := os.Stat(path)
	if err != nil {
		return nil //nolint:nilerr // It is deleted or out of our view, so there is no name to check.
	}
	if info.Mode().IsRegular() {
		if f, err := os.Open(path); err == nil { // A user may have access to the device but not to its file.
			defer f.Close()
			if err := lock(f, os.O_RDONLY); err != nil {
				return err
			}
		}
	}
	return checkLoops(path, info, sys)
}

// checkLoops looks for a loop device, other than the one at own, on info or a partition of it.
func checkLoops(path string, info fs.FileInfo, own string) error {
	devices, err := os.ReadDir("/sys/block")
	if err != nil {
		return fmt.Errorf("cannot tell whether %s is in use (%w); mount /sys", path, err)
	}
	for _, device := range devices {
		sys := filepath.Join("/sys/block", device.Name())
		backing, err := os.Stat(attribute(sys + "/loop/backing_file"))
		if err != nil || samePath(sys, own) {
			continue
		}
		bothDevices := info.Mode()&backing.Mode()&fs.ModeDevice != 0
		onPartition := bothDevices && samePath(sysDir(backing)+"..", sysDir(info))
		if os.SameFile(info, backing) || onPartition {
			return fmt.Errorf("%s is in use behind /dev/%s; name that device, or detach it with `losetup -d`",
				path, device.Name())
		}
	}
	return nil
}

func samePath(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
