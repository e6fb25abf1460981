package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

const (
	// The sightings are stored soon after a runner comes or goes, and otherwise seldom, so that an idle disk can rest.
	storeSoon   = 5 * time.Second
	storeSeldom = 15 * time.Minute
	// Runners are rivals if they have taken the connection from one another rivalTurns times within rivalWindow.
	rivalTurns  = 4
	rivalWindow = time.Minute
)

// sightings remembers when each machine was last heard, and what it said of itself.
type sightings struct {
	s *Scheduler
	// gone has those of the runners that have left since this host started.
	gone map[string]wire.Sighting
	// displaced has the last few times at which a runner took the place of one that was still connected.
	displaced map[string][]time.Time
	timer     *time.Timer
	due       time.Time
}

// joined is called before a new runner of that machine takes the place of any other.
func (ss *sightings) joined(machine string) {
	if ss.s.fleet.runners[machine] != nil {
		times := append(ss.displaced[machine], time.Now())
		ss.displaced[machine] = times[max(0, len(times)-rivalTurns):]
	}
	ss.storeWithin(storeSoon)
}

func (ss *sightings) left(c *connection) {
	ss.gone[c.Machine] = wire.Sighting{At: c.LastHeard(), About: c.about}
	ss.storeWithin(storeSoon)
}

// forget drops those of the machines that have been revoked, whose names may go to others.
func (ss *sightings) forget(isRevoked func(machine string) bool) {
	maps.DeleteFunc(ss.gone, func(machine string, _ wire.Sighting) bool { return isRevoked(machine) })
}

func (ss *sightings) all() map[string]wire.Sighting {
	all := maps.Clone(ss.gone)
	for name, c := range ss.s.fleet.runners {
		all[name] = wire.Sighting{At: c.LastHeard(), About: c.about}
	}
	return all
}

func (ss *sightings) storeWithin(limit time.Duration) {
	due := time.Now().Add(limit)
	if ss.timer != nil && ss.due.Before(due) || ss.s.LocalOnly {
		return
	}
	if ss.timer != nil {
		ss.timer.Stop()
	}
	ss.due = due
	ss.timer = ss.s.loop.After(limit, func() {
		ss.timer = nil
		ss.store()
		if len(ss.s.fleet.runners) > 0 {
			ss.storeWithin(storeSeldom)
		}
	})
}

func (ss *sightings) store() {
	var records []ledger.Record
	for name, sighting := range ss.all() {
		if name != job.LocalMachine {
			records = append(records, ledger.Sighting{Machine: name, Sighting: sighting})
		}
	}
	if len(records) > 0 {
		_ = ss.s.Ledger.Save(records...) // Nothing depends on them.
	}
}

// Sightings returns the last that this host has heard of each machine since it started.
func (s *Scheduler) Sightings() (all map[string]wire.Sighting) {
	s.loop.Run(func() {
		all = s.sightings.all()
		for name, sighting := range all {
			times := s.sightings.displaced[name]
			sighting.Rivals = len(times) == rivalTurns && time.Since(times[0]) < rivalWindow
			all[name] = sighting
		}
	})
	return all
}

// Doing says in a few words what each machine is doing, if anything.
func (s *Scheduler) Doing() map[string]string {
	doing := map[string]string{}
	s.loop.Run(func() {
		for name, m := range s.machines.All() {
			var parts []string
			if c := s.fleet.runners[name]; c != nil {
				parts = c.doing()
			}
			if s.upgrades.holdsUp(name) {
				parts = append(parts, "upgrading its runner")
			}
			if m.Phase() == reset.Resetting {
				parts = append(parts, m.Progress().String())
			}
			doing[name] = strings.Join(parts, "; ")
		}
	})
	return doing
}

func (c *connection) doing() (parts []string) {
	if ids := slices.Sorted(maps.Keys(c.runs)); len(ids) == 1 {
		parts = append(parts, "run "+ids[0])
	} else if len(ids) > 1 {
		parts = append(parts, text.Count(len(ids), "run"))
	}
	if live := len(c.s.workspaces.liveOn(c.Machine)); live > 0 {
		parts = append(parts, fmt.Sprint("keeping ", text.Count(live, "live workspace")))
	}
	return parts
}
