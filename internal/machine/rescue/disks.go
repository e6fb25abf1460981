package rescue

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/protocol/job"
)

// A Disk is one that may be captured or restored. Its model and serial number are foreign text.
type Disk struct {
	job.Disk
	Path string

	labelled, readOnly bool
}

func (d Disk) String() string { return fmt.Sprintf("%s (%v)", d.Path, d.Disk) }

// Disks returns the writable disks in sys, a sysfs, other than rescue sticks: those
// with a partition of that label, if it is not empty.
func Disks(sys fs.FS, label string) ([]Disk, error) {
	disks, err := allDisks(sys, label)
	// A hostile system could give its own disk the label to escape a restore. While a
	// removable disk has it too, that one is the stick.
	stickIsRemovable := slices.ContainsFunc(disks, func(d Disk) bool { return d.labelled && d.Removable })
	return slices.DeleteFunc(disks, func(d Disk) bool {
		return d.readOnly || d.labelled && (d.Removable || !stickIsRemovable)
	}), err
}

// hasStick reports whether a disk with that label is plugged in. In doubt it says that one is.
func hasStick(sys fs.FS, label string) bool {
	disks, err := allDisks(sys, label)
	return err != nil || slices.ContainsFunc(disks, func(d Disk) bool { return d.labelled })
}

func allDisks(sys fs.FS, label string) ([]Disk, error) {
	entries, err := fs.ReadDir(sys, "block")
	if err != nil {
		return nil, fmt.Errorf("cannot list the disks: %w", err)
	}
	var disks []Disk
	for _, e := range entries {
		d, ok, err := readDisk(sys, e.Name(), label)
		if err != nil {
			return nil, fmt.Errorf("cannot tell what %s is: %w", e.Name(), err)
		}
		if ok {
			disks = append(disks, d)
		}
	}
	return disks, nil
}

func readDisk(sys fs.FS, name, label string) (d Disk, ok bool, _ error) {
	dir := "block/" + name
	attribute := func(name string) string {
		data, _ := fs.ReadFile(sys, dir+"/"+name)
		return strings.TrimSpace(string(data))
	}
	sectors, _ := strconv.ParseInt(attribute("size"), 10, 64)
	device, _ := fs.Stat(sys, dir+"/device") // Loop devices and RAM disks have none.
	// These are optical and floppy drives, and the boot areas of eMMC.
	media := strings.HasPrefix(name, "sr") || strings.HasPrefix(name, "fd") || strings.Contains(name, "boot")
	if device == nil || media || sectors == 0 || attribute("hidden") == "1" {
		return d, false, nil
	}
	place, _ := fs.ReadLink(sys, dir)
	d.Path = "/dev/" + name
	d.readOnly = attribute("ro") == "1"
	d.Disk = job.Disk{
		Model: cmp.Or(attribute("device/model"), attribute("device/name")), Size: sectors * 512,
		Removable: attribute("removable") == "1" || strings.Contains(place, "/usb") || attribute("device/type") == "SD",
	}
	children, err := fs.ReadDir(sys, dir)
	for _, child := range children {
		properties := strings.Split(attribute(child.Name()+"/uevent"), "\n")
		d.labelled = d.labelled || label != "" && slices.Contains(properties, "PARTNAME="+label)
	}
	return d, true, err
}
