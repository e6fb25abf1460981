package rescue

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/provisioning"
)

// networkWait is about how long Wi-Fi and DHCP may take after a boot.
const networkWait = 45 * time.Second

// compare restores or verifies the disk that is chosen, from the image that is chosen.
func (m *Menu) compare(ctx context.Context, verb string, quick bool) error {
	disk, err := m.chooseDisk(ctx)
	if err != nil {
		return err
	}
	link, err := m.dial(ctx)
	if err != nil {
		return err
	}
	defer link.Close()
	names, err := link.Images(ctx)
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
	out := console.Printer{Program: "playpen-reimage", Stdout: m.Out, Stderr: m.Out}
	if verb == "verify" {
		_, err := catalog.Verify(ctx, out, link, catalog.Request{Image: image, Target: disk.Path, Quick: quick})
		return err
	}
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	r := newRestorer(ctx, m.Identity, out, m.say)
	return r.restore(ctx, job.Restore{Image: image, Quick: quick}, disk, func() error { return m.confirm(ctx) })
}

func (m *Menu) confirm(ctx context.Context) error {
	answer, err := m.ask(ctx, "Go on? [y/N] ")
	if err == nil && !strings.EqualFold(answer, "y") && !strings.EqualFold(answer, "yes") {
		err = errors.New("not confirmed, so nothing was written")
	}
	return err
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
