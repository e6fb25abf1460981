package scheduler

import (
	"cmp"
	"fmt"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
)

const (
	// upgradeTimeout is how long a machine has to fetch its new runner, try it out and connect with it.
	upgradeTimeout = 10 * time.Minute
	// changeOverTime is how long a machine counts as connected while it changes over.
	changeOverTime = 3 * time.Minute
	// maxUpgradeOrders is how often a machine is told of one upgrade without saying how that has ended.
	maxUpgradeOrders = 4
)

// upgrades sees that each machine has the runner that was signed for it before it gets more work.
type upgrades struct {
	s *Scheduler
	// due has the upgrades that connected runners have yet to make, and those under way, by machine.
	due map[string]*upgrade
}

type upgrade struct {
	to ledger.SignedRunner
	// toldOn is the connection over which its machine was last told to make it, at toldAt.
	toldOn *connection
	toldAt time.Time
	orders int
}

// check works out whether c's runner must be upgraded. Call it when that connects, and when the ledger has changed.
func (us *upgrades) check(c *connection) {
	record, err := us.s.Ledger.UpgradeOf(c.Machine)
	if err != nil {
		us.s.control.LogFor(c.Machine, "%s: %v", c.Machine, err)
		return
	}
	to := cmp.Or(record.Wanted, record.Applied)
	switch {
	case to == ledger.SignedRunner{} || !c.about.Upgrades:
		delete(us.due, c.Machine)
	case c.failedUpgrade.Pin == to.Pin:
		us.end(c.Machine, to, cmp.Or(c.failedUpgrade.Error, "it gave no reason"))
	case c.upgraded.Pin == to.Pin:
		us.end(c.Machine, to, "")
	case !version.IsBelow(to.Release, c.about.Release):
		if u := us.due[c.Machine]; u == nil || u.to != to {
			us.due[c.Machine] = &upgrade{to: to}
		}
	case to == record.Wanted:
		us.end(c.Machine, to, fmt.Sprintf("it runs %s, and never goes back to an older one", c.about.Release))
	default: // Its image has been built again since, with a newer runner.
		delete(us.due, c.Machine)
	}
}

// hear takes a runner's word on how an upgrade has ended.
func (us *upgrades) hear(c *connection, outcome wire.Upgrade) {
	if u := us.due[c.Machine]; u == nil || u.toldOn != c || u.to.Pin != outcome.Pin {
		return
	}
	if outcome.Error == "" {
		c.upgraded = outcome
	} else {
		c.failedUpgrade = outcome
	}
	us.check(c)
	us.s.refresh()
	us.s.dispatch()
}

// end records how an upgrade has ended. One that has failed is not tried again.
func (us *upgrades) end(machine string, to ledger.SignedRunner, failure string) {
	delete(us.due, machine)
	before, err := us.s.Ledger.UpgradeOf(machine)
	record := before
	if record.Wanted == to {
		record.Wanted = ledger.SignedRunner{}
		if failure == "" {
			record.Applied = to
		}
	}
	if failure != "" {
		record.Failure = fmt.Sprintf("its upgrade to %s failed: %s", to.Release, text.Clip(failure, 600))
		if record.Applied == to {
			record.Applied = ledger.SignedRunner{}
		}
	}
	if err == nil && record != before {
		us.s.Logf("%s: %s", machine, cmp.Or(record.Failure, "its runner is upgraded to "+to.Release))
		err = us.s.Ledger.Save(record)
	}
	if err != nil {
		us.s.control.LogFor(machine, "%s: %v", machine, err)
	}
}

// holdsUp reports whether a machine gets no new work because of its upgrade.
// One with live workspaces goes on working, since a new runner would end their processes.
func (us *upgrades) holdsUp(machine string) bool {
	u, c := us.due[machine], us.s.fleet.runners[machine]
	if u == nil {
		return false
	} else if c == nil {
		return u.toldOn != nil && time.Since(u.toldOn.LastHeard()) < changeOverTime
	}
	return len(c.sandboxes) == 0
}

// begin tells a runner that is held up to make its upgrade, once it has no run.
func (us *upgrades) begin(c *connection) {
	u := us.due[c.Machine]
	if u.toldOn == c || len(c.runs) > 0 || us.s.machines.Get(c.Machine).Phase() == reset.Resetting {
		return
	}
	u.toldOn, u.toldAt = c, time.Now()
	if u.orders++; u.orders > maxUpgradeOrders {
		us.end(c.Machine, u.to, "its connection was cut each time")
		return
	}
	c.Send(wire.New(wire.OpUpgrade, "", wire.Upgrade{Pin: u.to.Pin}))
	us.s.loop.After(upgradeTimeout, func() {
		stillWaiting := us.due[c.Machine] == u && u.toldOn == c && us.s.fleet.runners[c.Machine] == c
		if stillWaiting && time.Since(u.toldAt) >= upgradeTimeout {
			us.end(c.Machine, u.to, "it did not finish within "+text.Duration(upgradeTimeout))
			us.s.refresh()
			us.s.dispatch()
		}
	})
}

// sandboxesChanged lets an upgrade that was waiting for a machine's live workspaces begin.
// A runner that finds it has one after all drops its order, and must be told again.
func (us *upgrades) sandboxesChanged(c *connection) {
	if u := us.due[c.Machine]; u != nil {
		if len(c.sandboxes) > 0 {
			u.toldOn = nil
		}
		us.s.refresh()
		us.s.dispatch()
	}
}

// left sees that the runs which wait for a machine that is changing over do not do so for ever.
func (us *upgrades) left(c *connection) {
	if us.due[c.Machine] != nil {
		us.s.loop.After(changeOverTime, us.s.refresh)
	}
}
