package reset

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/provisioning/driver"
	"playpen/storage/share"
)

// A Rescuer is a rescue system that is speaking to the host.
type Rescuer struct {
	Machine string
	// Image is the pinned name of the image that it was invited to restore. A stick has none.
	Image string
}

// IsStick reports whether it holds a key of the owner's. Anyone on the LAN may be behind any other.
func (r Rescuer) IsStick() bool { return r.Image == "" }

// A rescue is what an attempt has heard from rescue systems.
type rescue struct {
	driver.Rescue
	// stickHeard is when a stick last reported progress.
	stickHeard time.Time
}

// awaitsRescue reports whether the machine's reset cannot go on until its disk is restored.
func (m *Machine) awaitsRescue() bool {
	netbooting := m.stage == job.Erasing && m.attempt.plan.Driver == ledger.NetbootDriver
	return (m.stage == job.ByHand || netbooting) && m.attempt.rescue.Image == ""
}

// Arrive notes that a rescue system has started, and returns what it is to do. Do not call it on the loop.
func (ms *Machines) Arrive(from Rescuer, found job.Hardware) (wire.Orders, error) {
	if from.IsStick() {
		if err := ms.Ledger.Save(ledger.Hardware{Machine: from.Machine, Hardware: found}); err != nil {
			return wire.Orders{}, err
		}
	}
	var awaited, draining bool
	ms.Loop.Run(func() {
		m := ms.Get(from.Machine)
		awaited, draining = m.awaitsRescue(), m.stage == job.Draining
		if awaited && !from.IsStick() {
			m.attempt.rescue.Heard = time.Now()
			m.attempt.step("the rescue system has started")
		}
	})
	if draining {
		return wire.Orders{Note: "a reset is waiting for runs whose results may be on this disk; " +
			"to give them up, type restore"}, nil
	} else if !awaited {
		return wire.Orders{}, nil
	}
	restore, err := ms.Ledger.RestoreOf(from.Machine)
	if err != nil {
		return wire.Orders{}, err
	}
	if !from.IsStick() {
		restore.Image = from.Image
		return wire.Orders{Restore: restore}, nil
	}
	const waiting = "a reset is waiting, but %v; type restore"
	if restore.Disk == "" {
		return wire.Orders{Note: fmt.Sprintf(waiting, "no disk has been recorded for it yet")}, nil
	}
	pinned, err := ms.imageFor(from.Machine, restore.Image)
	if err != nil {
		ms.Logf("%s: %v", from.Machine, err)
		return wire.Orders{Note: fmt.Sprintf(waiting, "its image "+restore.Image+" is gone or damaged")}, nil
	}
	restore.Image = pinned.String()
	return wire.Orders{Restore: restore}, nil
}

// Restoring notes how far a restore has come. Do not call it on the loop.
func (ms *Machines) Restoring(from Rescuer, p meter.Progress) {
	ms.Loop.Run(func() {
		m := ms.Get(from.Machine)
		stickStillIn := from.IsStick() && m.stage == job.Returning
		if !m.awaitsRescue() && !stickStillIn {
			return
		}
		a := m.attempt
		a.rescue.Heard = time.Now()
		if from.IsStick() {
			a.rescue.stickHeard = a.rescue.Heard
		}
		a.advance(text.Clip(p.Stage, 80), p.Done, p.Total)
	})
}

// Restored notes how a restore has ended. A good one lets a waiting reset go on. Do not call it on the loop.
func (ms *Machines) Restored(from Rescuer, report wire.Restored) error {
	if report.Error != "" {
		ms.restoreFailed(from, text.Clip(report.Error, 1000))
		return nil
	}
	pinned, err := ms.imageFor(from.Machine, report.Image)
	if err != nil || pinned.String() != report.Image || !from.IsStick() && report.Image != from.Image {
		return wire.Final("the host does not know that image as one of this machine")
	}
	recorded, err := ms.Ledger.RestoreOf(from.Machine)
	if err != nil {
		return err
	}
	if report.Removable && !strings.EqualFold(report.Disk, recorded.Disk) { // That is no disk of the machine's own.
		return nil
	}
	return ms.Loop.Do(func() error {
		m := ms.Get(from.Machine)
		isByHand := from.IsStick() && m.plan.Driver == ledger.ManualDriver
		endsWait := m.awaitsRescue() || isByHand && m.stage == job.Draining
		var records []ledger.Record
		if from.IsStick() {
			records = append(records, ledger.Restored{Machine: from.Machine, Image: report.Image})
		}
		if isByHand && report.Confirmed {
			restore := job.Restore{Image: pinned.Base, Disk: text.Clip(report.Disk, job.MaxSerial), Quick: report.Quick}
			records = append(records, ledger.Restore{Machine: from.Machine, Restore: restore, Confirmed: true})
		}
		history := m.history
		if isByHand && endsWait {
			history.Restored = report.Image
			records = append(records, history)
		}
		if err := ms.Ledger.Save(records...); err != nil || !endsWait {
			return err
		}
		m.enter(m.stage, history)
		m.attempt.rescue.Image, m.attempt.rescue.ByStick = report.Image, from.IsStick()
		ms.Loop.Notify()
		return nil
	})
}

// restoreFailed fails a reset that nobody attends. At a stick there is a person, who can try again.
func (ms *Machines) restoreFailed(from Rescuer, why string) {
	ms.Loop.Run(func() {
		m := ms.Get(from.Machine)
		switch {
		case !m.awaitsRescue():
		case from.IsStick():
			m.attempt.step("the stick's restore failed: " + why)
		default:
			m.attempt.rescue.Failure = why
		}
	})
}

// imageFor returns the pinned name of an image that belongs to machine.
func (ms *Machines) imageFor(machine, image string) (share.Name, error) {
	name, err := share.ParseName(image)
	if err != nil {
		return name, err
	}
	verified, err := provisioning.OpenImage(context.Background(), ms.Share, name, ms.Trusted)
	if errors.Is(err, share.ErrNotFound) {
		return name, fmt.Errorf("its image %s is gone; build it again, or name another with `playpen-reimage setup`", image)
	} else if err != nil {
		return name, err
	}
	owner, err := ms.Ledger.OwnerOf(verified.Pin(), verified.Predicate().For)
	if err == nil && !strings.EqualFold(owner, machine) {
		err = fmt.Errorf("the image %s is not for %s; build it with --for, or name another with `playpen-reimage setup`",
			image, machine)
	}
	return share.Name{Base: name.Base, Pin: verified.Pin()}, err
}

// A laptop is an attempt as a driver that boots a rescue system sees it. It implements driver.Laptop.
type laptop struct{ a *attempt }

func (l laptop) Image() (share.Name, error) {
	ms, name := l.a.all, l.a.plan.Machine
	restore, err := ms.Ledger.RestoreOf(name)
	if err != nil {
		return share.Name{}, err
	}
	return ms.imageFor(name, restore.Image)
}

func (l laptop) Runner() (runner driver.Runner) {
	l.a.all.Loop.Run(func() { runner = l.a.all.work.Runner(l.a.plan.Machine).Runner })
	return runner
}

func (l laptop) AskToRestart() {
	l.a.all.Loop.Run(func() { l.a.all.work.AskToRestart(l.a.plan.Machine) })
}

func (l laptop) Touch() { l.a.all.Loop.Run(func() { l.a.touched = true }) }

func (l laptop) Rescue() (r driver.Rescue) {
	l.a.all.Loop.Run(func() { r = l.a.rescue.Rescue })
	return r
}

func (l laptop) Advance(step string, done, total int64) {
	l.a.all.Loop.Run(func() { l.a.advance(step, done, total) })
}
