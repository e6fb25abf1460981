package resets

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"playpen/internal/cli/catalog"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
	"playpen/storage/share"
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
	image, err := p.openImageOf(machine, restore.Image)
	if err == nil && plan.Driver == ledger.NetbootDriver {
		err = p.checkMayBeServed(machine, image)
	}
	if err != nil {
		return nil, err
	}
	found, err := p.ledger.HardwareOf(machine)
	if err != nil {
		return nil, err
	}
	if restore.Disk, err = chooseDisk(strings.TrimSpace(restore.Disk), found.Disks); err != nil {
		return nil, err
	}
	isChosen := func(d job.Disk) bool { return strings.EqualFold(d.Serial, restore.Disk) }
	if i := slices.IndexFunc(found.Disks, isChosen); i < 0 && len(found.Disks) > 0 {
		p.out.Say("its rescue stick found no disk %s, but %v; a reset fails unless that disk is there",
			restore.Disk, found.Disks)
	} else if i >= 0 && found.Disks[i].Size < image.Predicate().Size {
		p.out.Say("that disk is smaller than the image, so a reset fails unless all of its partitions fit")
	}
	return []ledger.Restore{{Machine: machine, Restore: restore}}, nil
}

// openImageOf refuses an image that the machine's rescue system could not read.
func (p Plans) openImageOf(machine, name string) (catalog.Image, error) {
	image, _, err := catalog.Open(catalog.Local{Host: p.client.Home}, name)
	if err != nil {
		return image, err
	}
	owner, err := p.ledger.OwnerOf(image.Pin(), image.Predicate().For)
	if err == nil && !strings.EqualFold(owner, machine) {
		err = fmt.Errorf("the image %s is not for %s, so its runner could not return from it; "+
			"make one with `playpen-reimage build --for %[2]s IMAGE`", name, machine)
	}
	return image, err
}

// checkMayBeServed refuses an image that is known to hold what nobody on the LAN may have.
func (p Plans) checkMayBeServed(machine string, image catalog.Image) error {
	name := image.Predicate().Name
	recipe, recipeErr := p.ledger.RecipeOf(share.Name{Base: name, Pin: image.Pin()}.String())
	isBuilt, builtErr := p.ledger.IsBuilt(image.Predicate().Index.Digest)
	keys, keysErr := p.ledger.Members.KeysOf(machine)
	if err := errors.Join(recipeErr, builtErr, keysErr); err != nil {
		return err
	}
	const readable = "anyone on the LAN can read the image %s during a reset"
	switch {
	case recipe.WiFiPassword != "":
		return fmt.Errorf(readable+", and it holds a Wi-Fi password; build one without --wifi", name)
	case isBuilt && recipe.Image == "" || keys.Lasting > 0 && keys.Golden == 0:
		return fmt.Errorf(readable+", and it holds a key of an earlier release, which takes jobs; "+
			"make a new one with `playpen-reimage build --for %s IMAGE`", name, machine)
	}
	p.out.Say(readable+", so keep no secret in it", name)
	return nil
}

// deviceName matches what Linux calls a disk, which may be another one at the next boot.
var deviceName = text.NewPattern(`^(/dev/.*|[hsv]d[a-z]|nvme\d+n\d+|mmcblk\d+)$`)

// chooseDisk returns the given serial number, or else that of the only disk that was reported.
func chooseDisk(given string, reported []job.Disk) (string, error) {
	switch {
	case len(given) > job.MaxSerial || text.Line(given) != given || deviceName().MatchString(given):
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
