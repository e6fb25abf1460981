package rescue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/debian"
)

const (
	// typedMarker is made by the menu once somebody has typed a line, on any console.
	typedMarker = "/run/playpen-typed"
	countdown   = 10 * time.Second
	// joinWait is how long a system that came over the network looks for its host.
	joinWait = 5 * time.Minute
)

// Unattended restores this machine if its host is waiting for that. It is what a rescue system runs beside its menu.
func Unattended(ctx context.Context) error {
	screens := openConsoles()
	parameters, err := os.ReadFile("/proc/cmdline")
	if err != nil {
		return err
	}
	for parameter := range strings.FieldsSeq(string(parameters)) {
		if invitation, found := strings.CutPrefix(parameter, wire.InvitationParameter+"="); found {
			// Whatever has gone wrong, the way on is a restart: into the old system, or into a new try.
			if err := restoreInvited(ctx, screens, invitation); err != nil {
				screens.say("%v", err)
			}
			return restart(screens)
		}
	}
	restored, err := restoreFromStick(ctx, screens)
	if err != nil {
		screens.say("%v; press Enter for the menu", err)
	}
	if restored {
		return restart(screens)
	}
	return nil
}

// restoreInvited is the work of a system that came over the network.
func restoreInvited(ctx context.Context, screens consoles, invitation string) error {
	screens.say("Playpen is resetting this machine")
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	joining, cancel := context.WithTimeout(ctx, joinWait)
	defer cancel()
	id, err := uplink.Join(joining, invitation, "", "/run/playpen/identity.json")
	for err != nil && !uplink.IsRefusal(err) && joining.Err() == nil {
		time.Sleep(250 * time.Millisecond)
		id, err = uplink.Join(joining, invitation, "", "/run/playpen/identity.json")
	}
	if err != nil {
		return err
	}
	r := newRestorer(ctx, id, screens.printer(), screens.say)
	r.draw = screens.Update
	// There is no stick, so a disk with a stick's label is only a disk.
	disks, err := findDisks("")
	if err != nil {
		return r.giveUp(ctx, err)
	}
	var orders wire.Orders
	if err := r.call(ctx, wire.OpArrive, hardware(disks), &orders); err != nil {
		return err
	}
	disk, err := withSerial(disks, orders.Restore.Disk)
	if err != nil {
		return r.giveUp(ctx, fmt.Errorf("%w; nothing was written; see `playpen-reimage setup --disk`", err))
	}
	return r.restore(ctx, orders.Restore, disk, nil)
}

// restoreFromStick restores the recorded disk if a reset is waiting for that, and nobody is using the menu.
// It returns true once that is done and the stick is out.
func restoreFromStick(ctx context.Context, screens consoles) (restored bool, _ error) {
	id, err := ownIdentity("")
	if err != nil {
		return false, err
	}
	var begun atomic.Bool // Until then the screen is the menu's.
	r := newRestorer(ctx, id, screens.printer(), func(format string, args ...any) {
		if begun.Load() {
			screens.say(format, args...)
		}
	})
	r.draw = screens.Update
	disks, err := findDisks(debian.StickLabel)
	if err != nil {
		return false, err
	}
	var orders, again wire.Orders
	if err := r.call(ctx, wire.OpArrive, hardware(disks), &orders); err != nil || somebodyTyped() {
		return false, err
	}
	if orders.Restore.Image == "" {
		if orders.Note != "" {
			screens.say("%s", orders.Note)
		}
		return false, nil
	}
	disk, err := withSerial(disks, orders.Restore.Disk)
	if err != nil {
		return false, fmt.Errorf("a reset is waiting, but %w", err)
	}
	begun.Store(true)
	if !countDown(screens, orders.Restore.Image, disk) {
		screens.say("stopped; nothing was written")
		return false, nil
	}
	if err := r.call(ctx, wire.OpArrive, hardware(disks), &again); err != nil {
		return false, err
	} else if again != orders {
		return false, errors.New("the host is no longer waiting for that restore, so nothing was written")
	}
	screens.say("restoring; you may take the stick out and leave, as the machine restarts by itself")
	if err := r.restore(ctx, orders.Restore, disk, nil); err != nil {
		return false, err
	}
	return awaitStickOut(ctx, r, screens), nil
}

func somebodyTyped() bool {
	_, err := os.Stat(typedMarker)
	return err == nil
}

// countDown reports whether the time has passed with nobody typing.
func countDown(screens consoles, image string, disk Disk) bool {
	name, _, _ := strings.Cut(image, "@")
	screens.say("a reset is waiting, so %v will be overwritten with the image %s", disk, name)
	screens.say("press Enter to stop that, and use the menu")
	for left := countdown; left > 0 && !somebodyTyped(); left -= time.Second {
		screens.say("restoring in %s", left)
		time.Sleep(time.Second)
	}
	return !somebodyTyped()
}

// awaitStickOut waits, since the machine's own system must never see the stick. It returns false if ctx ends first.
func awaitStickOut(ctx context.Context, r *restorer, screens consoles) bool {
	for said := false; ctx.Err() == nil; time.Sleep(time.Second) {
		if !hasStick(os.DirFS("/sys"), debian.StickLabel) {
			return true
		}
		if !said {
			screens.say("done; take the stick out now, and the machine restarts by itself")
			said = true
		}
		r.tell(meter.Progress{Stage: "waiting for its stick to be taken out"})
	}
	return false
}

// restart does not wait for services, since all that they have is in memory.
func restart(screens consoles) error {
	screens.say("restarting")
	return exec.Command("systemctl", "reboot", "--force", "--force").Run()
}
