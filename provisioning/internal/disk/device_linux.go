package disk

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"playpen/storage"
)

// openDevice leaves "in use" to the kernel: O_EXCL fails while the device or a
// partition of it is mounted in any namespace, is swap, or is part of another device.
func openDevice(path string, info fs.FileInfo, flags int) (*Disk, error) {
	if info.Mode()&fs.ModeCharDevice != 0 {
		return nil, notDisk(path)
	}
	f, err := os.OpenFile(path, flags|unix.O_EXCL|unix.O_DIRECT, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, fmt.Errorf("%s or a partition of it is mounted or in use; "+
			"unmount it, turn off its swap, or boot from another disk", path)
	} else if err != nil {
		return nil, err
	}
	d := &Disk{f: f}
	if err := d.inspect(info, flags); err != nil {
		f.Close()
		return nil, err
	}
	return d, nil
}

func (d *Disk) inspect(info fs.FileInfo, flags int) error {
	sector, sectorErr := unix.IoctlGetUint32(int(d.f.Fd()), unix.BLKSSZGET)
	readOnly, readOnlyErr := unix.IoctlGetUint32(int(d.f.Fd()), unix.BLKROGET)
	size, sizeErr := d.f.Seek(0, io.SeekEnd)
	if err := cmp.Or(sectorErr, readOnlyErr, sizeErr); err != nil {
		return fmt.Errorf("cannot measure %s: %w", d.f.Name(), err)
	}
	if readOnly != 0 && flags&os.O_RDWR != 0 {
		return fmt.Errorf("%s is read-only; check its write-protect switch, or `blockdev --getro`", d.f.Name())
	}
	d.Size, d.SectorSize = size, int64(sector)

	sys := sysDir(info)
	if attribute(sys+"partition") != "" {
		sys += "../"
	}
	d.Model = attribute(sys + "device/model")
	if backing := attribute(sys + "loop/backing_file"); backing != "" {
		d.Model = "loop device on " + backing
		if err := checkBacking(backing, sys); err != nil {
			return err
		}
	}
	limit := attribute(sys + "queue/write_zeroes_max_bytes")
	// A hard disk may take the command and still write every sector. Loop devices
	// and virtual disks claim to spin, but have no model.
	spins := attribute(sys+"queue/rotational") == "1" && attribute(sys+"device/model") != ""
	d.Offloads = limit != "" && limit != "0" && !spins
	return checkNoLoop(d.f.Name(), info)
}

// attribute returns a value from sysfs, or "" if there is none.
func attribute(path string) string {
	data, _ := storage.ReadFile(path, 8192)
	return strings.TrimSpace(string(data))
}

// zeroInPlace zeroes without sending zeros. On a device, punching a hole is no mere
// discard: it promises zeros, and unlike BLKZEROOUT it keeps a thin disk thin.
func (d *Disk) zeroInPlace(off, length int64) error {
	err := unix.Fallocate(int(d.f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, off, length)
	if err == nil || d.SectorSize == 0 {
		return err
	}
	span := [2]int64{off, length}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, d.f.Fd(), unix.BLKZEROOUT, uintptr(unsafe.Pointer(&span)))
	if errno != 0 {
		return errno
	}
	return nil
}

func (d *Disk) dropCache() error {
	return os.NewSyscallError("fadvise", unix.Fadvise(int(d.f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

// Rescan asks the kernel to read the partition table again. Not every device has one.
func (d *Disk) Rescan() {
	if d.SectorSize != 0 {
		_ = unix.IoctlSetInt(int(d.f.Fd()), unix.BLKRRPART, 0)
	}
}
