package rescue

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/protocol/text"
)

// A Disk is one that may be captured or restored. Its model is foreign text.
type Disk struct {
	Path, Model string
	Size        int64
	// Removable says that it is on USB, or calls its medium removable.
	Removable bool

	labelled bool
}

func (d Disk) String() string {
	about := cmp.Or(d.Model, "no model") + ", " + text.Size(d.Size)
	if d.Removable {
		about += ", removable"
	}
	return fmt.Sprintf("%s (%s)", d.Path, about)
}

// Disks returns the writable disks in sys, a sysfs, other than rescue sticks: those
// with a partition of that label.
func Disks(sys fs.FS, label string) ([]Disk, error) {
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
	// A hostile system could give its own disk the label to escape a restore. While a
	// removable disk has it too, that one is the stick.
	stickIsRemovable := slices.ContainsFunc(disks, func(d Disk) bool { return d.labelled && d.Removable })
	return slices.DeleteFunc(disks, func(d Disk) bool { return d.labelled && (d.Removable || !stickIsRemovable) }), nil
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
	if device == nil || media || sectors == 0 || attribute("ro") == "1" || attribute("hidden") == "1" {
		return d, false, nil
	}
	place, _ := fs.ReadLink(sys, dir)
	d = Disk{
		Path: "/dev/" + name, Model: cmp.Or(attribute("device/model"), attribute("device/name")), Size: sectors * 512,
		Removable: attribute("removable") == "1" || strings.Contains(place, "/usb") || attribute("device/type") == "SD",
	}
	children, err := fs.ReadDir(sys, dir)
	for _, child := range children {
		d.labelled = d.labelled || slices.Contains(strings.Split(attribute(child.Name()+"/uevent"), "\n"), "PARTNAME="+label)
	}
	return d, true, err
}
