package scheduler

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// A queue holds the runs that are waiting. It has a line for each value of job.Run.On,
// oldest first, so that no machine searches another's runs.
type queue map[string][]*run

func (q queue) length() (n int) {
	for _, line := range q {
		n += len(line)
	}
	return n
}

// insert puts r in its line, behind all that were submitted no later.
func (q queue) insert(r *run) {
	line := q[r.On]
	i := sort.Search(len(line), func(i int) bool { return line[i].Submitted.After(r.Submitted) })
	q[r.On] = slices.Insert(line, i, r)
}

// remove takes r out of its line, where it must be.
func (q queue) remove(r *run) {
	line := q[r.On]
	i := slices.Index(line, r)
	switch {
	case len(line) == 1:
		delete(q, r.On)
	case i == 0: // This is the usual case, and must not move the rest of a long line.
		line[0], q[r.On] = nil, line[1:]
	default:
		q[r.On] = slices.Delete(line, i, i+1)
	}
}

// publish brings the notes of the runs that may be waiting for machine up to date.
func (q queue) publish(machine string) {
	for _, r := range slices.Concat(q[machine], q[""]) {
		r.publish()
	}
}

// dispatch begins the resets that are due, and offers each machine that has room the oldest runs that it may take.
func (s *Scheduler) dispatch() {
	s.machines.ApplyPolicies()
	s.loop.Notify()
	for _, c := range s.fleet.runners {
		if s.upgrades.holdsUp(c.Machine) {
			s.upgrades.begin(c)
		}
		if !s.upgrades.holdsUp(c.Machine) { // An upgrade that cannot begin is given up at once.
			c.offerRuns()
			c.prepareIfIdle()
		}
	}
	s.local.startIfNeeded()
}

func (c *connection) offerRuns() {
	for s := c.s; len(s.queue) > 0 && c.slots > 0; {
		r := c.nextRun()
		if r == nil {
			return
		}
		authority, err := r.authority()
		if err := cmp.Or(c.checkOffer(r), err); err != nil {
			if r.refuse(err) != nil {
				return
			}
			continue
		}
		c.hold(r, offered)
		r.clock.beginStep()
		w, open := s.workspaces.find(r.Workspace)
		c.Send(wire.New(wire.OpOffer, r.ID, wire.Offer{NewWorkspace: open && w.Runs == 0, Authority: authority}))
	}
}

// refresh works out every run's deadline and note again, after a machine has changed.
func (s *Scheduler) refresh() {
	s.loop.Notify()
	for _, r := range s.runs {
		if r.State == job.Queued && s.fleet.anyoneFor(&r.Run) {
			r.clock.aloneSince = time.Now()
		}
		r.publish()
		r.clock.arm()
	}
}

// nextRun returns the oldest waiting run that c may be offered, if any.
func (c *connection) nextRun() (oldest *run) {
	s, m := c.s, c.s.machines.Get(c.Machine)
	if !m.Takes(m.Holder()) {
		return nil
	}
	freeSlots := c.slots
	takeoverAhead := false // An unconfined job that is on offer may start at any moment.
	for _, other := range c.runs {
		if !other.Live.InSandbox() {
			freeSlots--
		}
		takeoverAhead = takeoverAhead || other.Unconfined && other.phase == offered
	}
	lines := [][]*run{s.queue[c.Machine]}
	takesAny := job.MayRunOn("", c.Machine) && m.Takes(job.Workspace{}) && !m.Distrusted(job.Workspace{})
	if takesAny && freeSlots > 0 && c.fitsBeside(&job.Run{}) {
		lines = append(lines, s.queue[""])
	}
	// When a run is passed over, the later runs of its workspace keep their turn. Those of a live one have none.
	blocked := map[job.Workspace]bool{}
	mayOffer := func(r *run) bool {
		var hasRoom bool
		if r.Live.InSandbox() {
			hasRoom = !blocked[r.Workspace] && c.mayOfferLive(r)
		} else {
			workspaceBusy := r.Workspace.IsSet() && anyIn(s.active, r.Workspace)
			hasRoom = freeSlots > 0 && !blocked[r.Workspace] && !workspaceBusy
		}
		if !hasRoom || barred(m, &r.Run) || takeoverAhead && !namesMachine(&r.Run) || !c.fitsBeside(&r.Run) {
			if r.Workspace.IsSet() && !r.Live.InSandbox() {
				blocked[r.Workspace] = true
			}
			return false
		}
		leftToOthers := slices.Contains(r.declined, c.Machine) && s.fleet.anyUntried(r)
		return m.Takes(r.Workspace) && !leftToOthers
	}
	for _, line := range lines {
		i := slices.IndexFunc(line, mayOffer)
		if i >= 0 && (oldest == nil || line[i].Submitted.Before(oldest.Submitted)) {
			oldest = line[i]
		}
	}
	return oldest
}

// fitsBeside reports whether neither r nor a run that c holds must have the machine to itself.
// The runs of one live workspace count as one.
func (c *connection) fitsBeside(r *job.Run) bool {
	m := c.s.machines.Get(c.Machine)
	for _, other := range c.runs {
		together := r.Live.InSandbox() && other.Workspace == r.Workspace
		if !together && (m.RunsAlone(r) || m.RunsAlone(&other.Run)) {
			return false
		}
	}
	return true
}
