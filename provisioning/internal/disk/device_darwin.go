package disk

import (
	"errors"
	"fmt"
	"io/fs"
)

func openDevice(path string, _ fs.FileInfo, _ int) (*Disk, error) {
	return nil, fmt.Errorf("%s is a device, and devices need Linux; use an image file here", path)
}

func checkNoLoop(string, fs.FileInfo) error { return nil }

func (d *Disk) zeroInPlace(_, _ int64) error { return errors.ErrUnsupported }

func (d *Disk) dropCache() error { return nil }

// Rescan does nothing, since a file has no partitions that the system knows of.
func (d *Disk) Rescan() {}
