package rescue

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"strings"

	"playpen/internal/protocol/job"
)

// findDisks returns this machine's Disks, with their serial numbers as its owner sees them in lsblk.
func findDisks(label string) ([]Disk, error) {
	disks, err := Disks(os.DirFS("/sys"), label)
	for i, d := range disks {
		serial, _ := exec.Command("lsblk", "--nodeps", "--noheadings", "--output", "SERIAL", d.Path).Output()
		disks[i].Serial = strings.TrimSpace(string(serial))
	}
	return disks, err
}

// withSerial returns the one disk that has that serial number.
func withSerial(disks []Disk, serial string) (Disk, error) {
	var matching []Disk
	var all []string
	for _, d := range disks {
		all = append(all, d.String())
		if serial != "" && strings.EqualFold(d.Serial, serial) {
			matching = append(matching, d)
		}
	}
	found := cmp.Or(strings.Join(all, " and "), "no disk at all")
	switch len(matching) {
	case 0:
		return Disk{}, fmt.Errorf("no disk has the recorded serial number %s; there is %s", serial, found)
	case 1:
		return matching[0], nil
	}
	return Disk{}, fmt.Errorf("several disks have the recorded serial number %s; there is %s", serial, found)
}

// hardware is what the host is told of this machine, so that its owner need not look it up.
func hardware(disks []Disk) job.Hardware {
	h := job.Hardware{Cards: wiredCards(os.DirFS("/sys"))}
	for _, d := range disks {
		h.Disks = append(h.Disks, d.Disk)
	}
	return h
}

// wiredCards returns the MAC addresses of the Ethernet cards in sys, a sysfs.
func wiredCards(sys fs.FS) (cards []string) {
	devices, _ := fs.Glob(sys, "class/net/*/device")
	for _, device := range devices {
		dir := path.Dir(device)
		kind, _ := fs.ReadFile(sys, dir+"/uevent") // Wi-Fi and mobile cards name their type there.
		address, err := fs.ReadFile(sys, dir+"/address")
		if err == nil && !strings.Contains(string(kind), "DEVTYPE=") {
			cards = append(cards, strings.TrimSpace(string(address)))
		}
	}
	return cards
}
