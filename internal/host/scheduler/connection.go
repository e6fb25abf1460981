package scheduler

import (
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"playpen/internal/host/control"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// maxCutOffers keeps a machine from holding a run, and so its own reset, by taking the offer again and again.
const maxCutOffers = 20

// errAnswered says that the reply has been sent, or will be, on the loop.
var errAnswered = errors.New("answered on the loop")

// A connection is the scheduler's side of a control session. Its exported methods are called off the loop.
type connection struct {
	*control.Session
	s *Scheduler
	// runs has those that it holds.
	runs map[string]*run
	// streams has a *wire.Stream for each of those that has one, by ID. It may be read off the loop.
	streams     sync.Map
	streamCount int
	relayed     wire.Relayed
	// wasPrepared says that its machine has been told which wheel sets to prepare.
	wasPrepared bool
	// lastIndex is the last that was too large to go with its offer. Only CompleteOffer uses it.
	lastIndex storage.Ref

	// The rest is from the hello of a runner that takes work.
	slots                   int
	lastRun                 string
	about                   wire.About
	restarts                []string
	upgraded, failedUpgrade wire.Upgrade
	// mostLive is how many live workspaces it keeps, and sandboxes has the IDs of those that may have processes.
	mostLive  int
	sandboxes map[string]bool
}

// Handle acts on a message from the machine.
func (c *connection) Handle(m wire.Message) {
	var reply any
	var err error
	switch m.Op {
	case wire.OpProgress:
		var p meter.Progress
		if p, err = control.Decode[meter.Progress](m); err == nil {
			c.s.deliveries.Progress(c.Session, m.Run, p)
		}
	case wire.OpStream:
		c.receiveStream(m)
	case wire.OpConnect:
		err = c.connect(m)
	case wire.OpRelay:
		c.relayed.Receive(m)
	case wire.OpSandboxes:
		err = decide(c, m, func(b wire.Workspaces) (any, error) {
			c.setSandboxes(b.IDs)
			c.s.upgrades.sandboxesChanged(c)
			return nil, nil
		})
	case wire.OpHealth:
		err = decide(c, m, func(h wire.Health) (any, error) {
			c.about.Health = h.Sanitized()
			return nil, nil
		})
	case wire.OpUpgraded:
		err = decide(c, m, func(outcome wire.Upgrade) (any, error) {
			c.s.upgrades.hear(c, outcome)
			return nil, nil
		})
	case wire.OpStart, wire.OpAttach:
		err = decide(c, m, func(b wire.Start) (any, error) { return c.start(m.Run, b, m.Op == wire.OpStart) })
	case wire.OpRefuse:
		err = decide(c, m, func(b wire.Refusal) (any, error) { return nil, c.declined(m.Run, b) })
	case wire.OpOwn:
		err = c.startOwn(m)
	case wire.OpLog, wire.OpDeclare, wire.OpReport, wire.OpGrant, wire.OpFinish:
		reply, err = c.collect(m)
	default:
		err = wire.Final("this host does not know the message %.20q; upgrade it", m.Op)
	}
	switch {
	case errors.Is(err, errAnswered):
	case control.IsHostFailure(err):
		c.s.loop.Run(func() { c.reply(m, nil, err) })
	default:
		c.Reply(m, reply, err)
	}
}

// decide decodes m, and has answer deal with it on the loop.
func decide[T any](c *connection, m wire.Message, answer func(T) (any, error)) error {
	body, err := control.Decode[T](m)
	if err != nil {
		return err
	}
	return c.answer(m, func() (any, error) { return answer(body) })
}

// answer replies to m with what f returns. Both happen on the loop,
// so that the machine hears of no later decision, such as a cancellation, before the reply.
func (c *connection) answer(m wire.Message, f func() (any, error)) error {
	return c.onLoop(func() error {
		reply, err := f()
		c.reply(m, reply, err)
		return errAnswered
	})
}

// onLoop runs f on the loop. It cuts the connection instead if the host has closed, or if the
// connection is from before its machine was last erased: a message may have been on its way then.
func (c *connection) onLoop(f func() error) error {
	ran := false
	err := c.s.loop.Do(func() error {
		if c.s.machines.Get(c.Machine).ErasedSince(c.Opened) {
			return nil
		}
		ran = true
		return f()
	})
	if !ran {
		c.Close()
		return errAnswered
	}
	return err
}

func (c *connection) reply(m wire.Message, body any, err error) {
	if r := c.runs[m.Run]; r != nil && control.IsHostFailure(err) {
		r.cannotStore()
	}
	c.Reply(m, body, err)
}

// hold gives r to c. That calls off an end of r that could not be stored.
func (c *connection) hold(r *run, p phase) {
	r.clock.retry = nil
	r.enter(p, c)
}

// Join makes c the connection over which its machine takes work, if it has slots.
func (c *connection) Join(hello wire.Hello) {
	if hello.Slots == 0 {
		return
	}
	s, name := c.s, c.Machine
	_ = c.onLoop(func() error {
		s.machines.Add(name) // From now on it is among those that may be chosen.
		s.sightings.joined(name)
		s.fleet.dropRunner(name)
		s.control.LogFor(name, "%s connected", name)
		c.slots, c.lastRun, c.about = hello.Slots, hello.LastRun, hello.Sanitized()
		c.restarts = job.CleanCards(hello.Restarts)
		c.mostLive = min(max(hello.Live, 0), job.MaxLiveWorkspaces)
		c.setSandboxes(hello.Sandboxes)
		s.fleet.runners[name] = c
		c.upgraded, c.failedUpgrade = hello.Upgraded, hello.FailedUpgrade
		s.upgrades.check(c)
		s.workspaces.announce(name)
		s.local.joined(name)
		// Runs that were given up as lost still take up their slots.
		for _, id := range hello.Held[:min(len(hello.Held), maxActive+job.MaxCommands*len(s.workspaces.liveOn(name)))] {
			record, err := s.Ledger.Runs.Get(id)
			isOwn := err == nil && record.Open() && record.Machine == name && s.handles(record.On)
			if isOwn && s.runs[id] == nil && c.checkRoom(record) == nil {
				s.resume(record)
			}
		}
		s.queue.publish(name)
		for _, r := range s.active {
			switch {
			case r.Machine != name || r.Keyboard:
			case slices.Contains(hello.Held, r.ID):
				c.hold(r, r.phase)
			default:
				r.lose(mayReturn, "the runner on %s restarted during the run; it was not run again", name)
			}
		}
		s.dispatch()
		return nil
	})
}

// Leave is called when the session has ended.
func (c *connection) Leave() {
	c.relayed.Close()
	c.s.loop.Run(func() {
		c.release()
		c.s.dispatch()
	})
}

// dropRunner cuts the connection over which machine takes work, if there is one.
func (f *fleet) dropRunner(machine string) {
	if c := f.runners[machine]; c != nil {
		c.Close()
		c.release()
	}
}

// release takes everything from c. Offers go back to the queue, and started runs wait for their machine.
func (c *connection) release() {
	s, name := c.s, c.Machine
	c.slots = 0
	for _, r := range c.runs {
		if r.phase != offered {
			r.enter(r.phase, nil)
			r.clock.aloneSince = c.LastHeard()
			r.clock.arm()
			continue
		}
		r.cutOffers++
		tooOften := refusal.OffersCut.With(refusal.Fields{"machine": name, "times": strconv.Itoa(maxCutOffers)})
		if r.cutOffers < maxCutOffers || r.refuse(tooOften) != nil {
			r.enter(waiting, nil)
		}
	}
	if s.fleet.runners[name] != c {
		return
	}
	delete(s.fleet.runners, name)
	s.upgrades.left(c)
	if !s.isRevoked(name) {
		s.sightings.left(c)
	}
	s.control.LogFor(name, "%s disconnected", name)
	alone := s.queue[name]
	if job.MayRunOn("", name) && !s.fleet.anyoneFor(&job.Run{}) {
		alone = slices.Concat(alone, s.queue[""])
	}
	for _, r := range alone {
		if !barred(s.machines.Get(name), &r.Run) {
			r.clock.aloneSince = time.Now()
		}
		r.publish()
		r.clock.arm()
	}
}

// withdraw takes back the offers that match. Nothing of them has executed, so any machine may have them.
func (c *connection) withdraw(match func(*run) bool) {
	for _, r := range c.runs {
		if r.phase == offered && match(r) {
			r.tellToStop()
			r.enter(waiting, nil)
		}
	}
}
