// Package disk reads and writes a block device or an image file that nothing else is using.
package disk

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Disk is an open device or file. Its methods are safe for concurrent use.
type Disk struct {
	Size int64
	// SectorSize is 0 for a file, which can stand for a disk of any sector size.
	SectorSize int64
	Model      string
	// Offloads says that Zero is far quicker than reading the same range.
	Offloads bool

	f *os.File
}

// Open claims path until Close, for reading or also for writing.
func Open(path string, write bool) (*Disk, error) {
	flags := os.O_RDONLY
	if write {
		flags = os.O_RDWR
	}
	info, err := os.Stat(path)
	var d *Disk
	switch {
	case err != nil:
	case info.Mode().IsRegular():
		d, err = openFile(path, flags)
	case info.Mode()&fs.ModeDevice != 0:
		d, err = openDevice(path, info, flags)
	default:
		err = notDisk(path)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && info == nil:
		return nil, fmt.Errorf("%s: %w; check the path", path, fs.ErrNotExist)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; get access to it, or run this with sudo and the same $PLAYPEN_HOME", err)
	}
	return d, err
}

func notDisk(path string) error {
	return fmt.Errorf("%s is neither a disk nor a regular file; name a block device or an image file", path)
}

// Close gives up the claim.
func (d *Disk) Close() error { return d.f.Close() }

// ReadAt implements io.ReaderAt. Whole sectors into a Buffer are not copied.
func (d *Disk) ReadAt(p []byte, off int64) (int, error) {
	unit := d.SectorSize
	if unit == 0 || aligned(p) && off%unit == 0 && int64(len(p))%unit == 0 {
		return d.f.ReadAt(p, off)
	}
	lead := off % unit
	whole := Buffer((lead + int64(len(p)) + unit - 1) / unit * unit)
	if _, err := d.f.ReadAt(whole, off-lead); err != nil {
		return 0, err
	}
	return copy(p, whole[lead:]), nil
}

// WriteAt implements io.WriterAt. A device takes only whole sectors.
func (d *Disk) WriteAt(p []byte, off int64) (int, error) {
	if d.SectorSize != 0 && !aligned(p) {
		p = append(Buffer(int64(len(p)))[:0], p...)
	}
	return d.f.WriteAt(p, off)
}

// Zero makes a range read as zeros.
func (d *Disk) Zero(off, length int64) error {
	if d.zeroInPlace(off, length) == nil {
		return nil
	}
	for end := off + length; off < end; off += int64(len(zeros())) {
		if _, err := d.WriteAt(zeros()[:min(end-off, int64(len(zeros())))], off); err != nil {
			return err
		}
	}
	return nil
}

// Sync makes all writes durable. On Linux, later reads come from the medium.
func (d *Disk) Sync() error {
	if err := d.f.Sync(); err != nil {
		return err
	}
	return d.dropCache()
}

// NextData returns the first offset, at or after off, that is not known to hold zeros.
func (d *Disk) NextData(off int64) int64 {
	if d.SectorSize != 0 {
		return off
	}
	next, err := d.f.Seek(off, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		// That also means "past the end", and a file that has shrunk must fail to read.
		if info, err := d.f.Stat(); err == nil {
			next = info.Size()
		}
	}
	return max(next, off)
}

const alignment = 4096

// zeros is made at first use, as every program that reads an image's index would pay for it at its start.
var zeros = sync.OnceValue(func() []byte { return Buffer(256 << 10) })

// Buffer returns n zero bytes at an address that suits direct I/O.
func Buffer(n int64) []byte {
	b := make([]byte, n+alignment)
	skip := int64(-uintptr(unsafe.Pointer(&b[0])) % alignment)
	return b[skip : skip+n : skip+n]
}

func aligned(p []byte) bool { return uintptr(unsafe.Pointer(unsafe.SliceData(p)))%alignment == 0 }

// IsZero reports whether p holds only zeros.
func IsZero(p []byte) bool {
	for len(p) > 0 {
		n := min(len(p), 16<<10)
		if !bytes.Equal(p[:n], zeros()[:n]) {
			return false
		}
		p = p[n:]
	}
	return true
}
