package rescue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/provisioning"
)

// networkWait is about how long Wi-Fi and DHCP may take after a boot.
const networkWait = 45 * time.Second

// compare runs playpen-reimage's restore or verify, on the image and the disk that are chosen.
func (m *Menu) compare(ctx context.Context, words []string) error {
	disk, err := m.chooseDisk(ctx)
	if err != nil {
		return err
	}
	link, err := m.dial(ctx)
	if err != nil {
		return err
	}
	names, err := link.Images(ctx)
	link.Close()
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("the host has no image for %s; type capture, "+
			"or run `playpen-reimage build --for %[1]s IMAGE` there", m.Identity.Name)
	}
	image, err := choose(ctx, m, "image", names, len(names) == 1)
	if err != nil {
		return err
	}
	if len(m.Identity.Addresses) == 1 {
		words = append(words, "--host", m.Identity.Addresses[0])
	}
	return m.Run(m.Self, append(words, "--", image, disk.Path)...)
}

func (m *Menu) capture(ctx context.Context) error {
	disk, err := m.chooseDisk(ctx)
	if err != nil {
		return err
	}
	link, err := m.dial(ctx)
	if err != nil {
		return err
	}
	err = Send(ctx, link, disk.Path, provisioning.CaptureOptions{
		Progress: m.Bar.Update,
		Whole:    func(where, why string) { m.say("capturing all of %s: %s", where, why) },
	})
	if err == nil {
		m.say("sent %s; the host now checks and signs it, and says there how that went", disk.Path)
	}
	return err
}

func (m *Menu) dial(ctx context.Context) (*uplink.Link, error) {
	m.say("reaching the host…")
	for start := time.Now(); ; time.Sleep(time.Second) {
		link, err := uplink.Dial(ctx, m.Identity)
		if err == nil || ctx.Err() != nil || uplink.IsRefusal(err) || time.Since(start) > networkWait {
			return link, err
		}
	}
}

func (m *Menu) chooseDisk(ctx context.Context) (Disk, error) {
	disks, err := m.Disks()
	if err != nil {
		return Disk{}, err
	}
	if len(disks) == 0 {
		return Disk{}, errors.New("there is no disk but the stick; " +
			"set the disk to AHCI in the firmware, or type shell and look with lsblk")
	}
	// A lone removable disk may be somebody's backup, with the real one out of sight.
	return choose(ctx, m, "disk", disks, len(disks) == 1 && !disks[0].Removable)
}

// choose has the person pick by number, unless the choice is obvious. There is no default.
func choose[T any](ctx context.Context, m *Menu, what string, items []T, obvious bool) (item T, _ error) {
	if obvious {
		m.say("%s: %v", what, items[0])
		return items[0], nil
	}
	for i, item := range items {
		m.say("  %d  %v", i+1, item)
	}
	answer, err := m.ask(ctx, "Which "+what+"? ")
	if err != nil {
		return item, err
	}
	n, err := strconv.Atoi(answer)
	if err != nil || n < 1 || n > len(items) {
		return item, fmt.Errorf("no %s was chosen, so nothing was done; start again, and answer with its number", what)
	}
	return items[n-1], nil
}
