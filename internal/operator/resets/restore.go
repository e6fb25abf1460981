package resets

import (
	"fmt"
	"strings"

	"playpen/internal/cli/catalog"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
)

// planRestore works out what a rescue system is to restore, from the flags and from what is recorded already.
// It returns nothing if the plan needs no such record, or the flags leave that of the manual driver alone.
func (p Plans) planRestore(plan ledger.Plan, machine string, flags driver.Flags) ([]ledger.Restore, error) {
	isGiven := flags["image"] != nil || flags["disk"] != nil || flags["quick"] != nil
	if plan.Driver != ledger.NetbootDriver && (plan.Driver != ledger.ManualDriver || !isGiven) {
		return nil, nil
	}
	restore, err := p.ledger.RestoreOf(machine)
	if err != nil {
		return nil, err
	}
	driver.Get(flags, "image", &restore.Image)
	driver.Get(flags, "disk", &restore.Disk)
	driver.Get(flags, "quick", &restore.Quick)
	if restore.Image == "" {
		return nil, driver.UsageError("--image is missing")
	}
	if err := p.checkImageIsFor(machine, restore.Image); err != nil {
		return nil, err
	}
	found, err := p.ledger.HardwareOf(machine)
	if err != nil {
		return nil, err
	}
	if restore.Disk, err = chooseDisk(strings.TrimSpace(restore.Disk), found.Disks); err != nil {
		return nil, err
	}
	return []ledger.Restore{{Machine: machine, Restore: restore}}, nil
}

// checkImageIsFor refuses an image that the machine's rescue system could not read.
func (p Plans) checkImageIsFor(machine, name string) error {
	image, _, err := catalog.Open(catalog.Local{Host: p.client.Home}, name)
	if err != nil {
		return err
	}
	owner, err := p.ledger.OwnerOf(image.Pin(), image.Predicate().For)
	if err == nil && !strings.EqualFold(owner, machine) {
		err = fmt.Errorf("the image %s is not for %s, so its runner could not return from it; "+
			"make one with `playpen-reimage build --for %[2]s IMAGE`", name, machine)
	}
	return err
}

// chooseDisk returns the given serial number, or else that of the only disk that was reported.
func chooseDisk(given string, reported []job.Disk) (string, error) {
	switch {
	case len(given) > job.MaxSerial || text.Line(given) != given || strings.HasPrefix(given, "/dev/"):
		return "", fmt.Errorf("%.60q is not a serial number; `lsblk -o NAME,SERIAL` on the machine shows them", given)
	case given != "":
		return given, nil
	case len(reported) == 0:
		return "", driver.UsageError("--disk is missing, and no rescue stick has reported a disk of this machine; " +
			"boot its stick once, or look with `lsblk -o NAME,SERIAL` there")
	case len(reported) == 1 && reported[0].Serial != "" && !reported[0].Removable: // A removable one may be a backup.
		return reported[0].Serial, nil
	}
	var disks []string
	for _, d := range reported {
		disks = append(disks, "("+d.String()+")")
	}
	return "", driver.UsageError("--disk is missing; give a serial number. Its rescue stick has reported " +
		strings.Join(disks, " and "))
}
