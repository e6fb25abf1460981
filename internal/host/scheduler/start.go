package scheduler

import (
	"errors"
	"slices"
	"time"

	"playpen/internal/host/control"
	"playpen/internal/host/ledger"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

const (
	// maxActive bounds the runs that one machine can make the host hold, besides its offers.
	maxActive = wire.MaxSlots + 16
	maxClaim  = 64
	// ownRunCost is charged for the record of a run that a machine began, so that even empty ones use up its budget.
	ownRunCost = 256 << 10
)

// errNotYours is the same for a run that does not exist and for another machine's.
var errNotYours = wire.Final("the host has no such run for this machine")

// start lets c execute a run that was offered to it, if mayBegin, or carry on with
// one that its machine started under the same claim.
func (c *connection) start(id string, asked wire.Start, mayBegin bool) (any, error) {
	s, r := c.s, c.s.runs[id]
	if r != nil && r.phase == offered && r.holder == c && mayBegin && len(asked.Claim) <= maxClaim {
		if err := c.begin(r, asked.Claim); err != nil {
			return nil, err
		}
	}
	var record job.Run
	var err error
	if r != nil {
		record = r.Run
	} else {
		record, err = s.Ledger.Runs.Get(id)
	}
	switch {
	case err != nil && !errors.Is(err, ledger.ErrNotFound):
		return nil, err
	case err != nil || record.Machine != c.Machine || record.Claim != asked.Claim || !s.handles(record.On):
		return nil, errNotYours
	case mayBegin && record.State != job.Running:
		if r != nil && r.State == job.Lost {
			r.lose(forGood, "") // The machine never heard that it might start, so nothing else would free the slot.
		}
		return nil, wire.Final("the run is %s", record.State)
	case record.Closed:
		return wire.Resume{Run: id, Done: true}, nil
	case r == nil: // It was given up as lost, and is back with its results.
		if err := c.checkRoom(record); err != nil {
			return nil, err
		}
		r = s.resume(record)
	case r.phase == sealing:
		return nil, control.Retry("the host is busy with this run")
	}
	trouble := text.Clip(asked.Trouble, 300)
	if trouble != "" && trouble != r.machineTrouble {
		s.control.LogFor(c.Machine, "run %s: %s cannot deliver: %s", id, c.Machine, trouble)
	}
	r.machineTrouble = trouble
	return c.attach(r)
}

// begin commits the one start that a run gets.
func (c *connection) begin(r *run, claim string) error {
	s, m := c.s, c.s.machines.Get(c.Machine)
	if err := c.checkBudget(); err != nil {
		if wire.IsFinal(err) {
			_ = c.passOn(r, err.Error())
		}
		return err
	}
	if r.Unconfined {
		s.refresh() // The runs that the takeover bars from this machine start their wait for another only now.
	}
	if err := r.advance(job.Start{Machine: c.Machine, Claim: claim, Reset: m.LastReset()}, time.Now()); err != nil {
		return err
	}
	if r.Live.InSandbox() {
		c.sandboxes[r.Workspace.ID] = true
	}
	if r.Live.Action.HasStream() {
		c.openStream(r)
	}
	if r.Unconfined {
		c.withdraw(func(other *run) bool { return barred(s.machines.Get(c.Machine), &other.Run) })
		s.refresh()
	} else if m.UsedUp() {
		s.queue.publish(c.Machine)
	}
	s.dispatch()
	return nil
}

func (c *connection) attach(r *run) (any, error) {
	s := c.s
	c.hold(r, started)
	r.watchTraffic()
	used, err := s.Ledger.Runs.Usage(c.Machine)
	room := max(0, min(job.MaxOutputBytes, s.MachineBudget-used))
	r.room = max(r.room, room)
	isEmbedded := r.bucket() == s.Embedded
	return wire.Resume{
		Run: r.ID, Offsets: r.delivery.Attach(), Cancel: r.CancelAsked, Room: room,
		NoMD5: isEmbedded, TakesWhole: isEmbedded, Fenced: s.isFenced(c.Machine),
	}, err
}

func (c *connection) checkBudget() error {
	used, err := c.s.Ledger.Runs.Usage(c.Machine)
	if err == nil && used >= c.s.MachineBudget {
		return overBudget(c.Machine, c.s.MachineBudget)
	}
	return err
}

func overBudget(machine string, budget int64) error {
	return wire.Final("the results of %s have reached their limit of %s; raise machine_budget in the host's "+
		"config.toml, or remove old ones with `playpen gc --older-than 30d`", machine, text.Size(budget))
}

// checkRoom says why the machine may not bring up one more run by itself.
// Those of live workspaces do not count, since only the operator can add to them.
func (c *connection) checkRoom(record job.Run) error {
	counted := slices.DeleteFunc(startedOn(c.s.active, c.Machine), func(r *run) bool { return r.Live.InSandbox() })
	switch {
	case c.s.machines.Get(c.Machine).Phase() == reset.Resetting:
		return control.Retry(c.Machine + " is being reset")
	case len(counted) >= maxActive && !record.Live.InSandbox():
		return control.Retry("this machine has too many runs under way; let some finish")
	}
	return nil
}

func (c *connection) declined(id string, why wire.Refusal) error {
	r := c.runs[id]
	if r == nil || r.phase != offered {
		return errNotYours
	}
	if w, open := c.s.workspaces.find(r.Workspace); open && why.WorkspaceGone {
		return c.s.workspaces.destroy(w, c.Machine+" was restored or wiped")
	}
	return c.passOn(r, c.Machine+" refused the job: "+why.Reason)
}

// passOn takes back an offer that the machine cannot start. The run is refused only if no other machine is left to try.
func (c *connection) passOn(r *run, reason string) error {
	r.declined = append(r.declined, c.Machine)
	if !c.s.fleet.anyUntried(r) {
		return r.refuse(quoting(refusal.MachineDeclined, reason))
	}
	r.enter(waiting, nil)
	c.s.dispatch()
	return nil
}

// quoting returns a refusal whose reason may quote a machine, made as short and as safe to print as an outcome's.
func quoting(code refusal.Code, reason string) error {
	return code.With(refusal.Fields{"problem": job.Ended(job.Refused, reason).Error})
}

// startOwn answers a machine that begins a published script from its keyboard. It is called off the loop,
// which must not wait while the script is read from the share and verified.
func (c *connection) startOwn(m wire.Message) error {
	own, err := control.Decode[wire.Own](m)
	if err != nil {
		return err
	}
	size := 0
	for _, arg := range own.Args {
		size += len(arg) + 1
	}
	if size > control.MaxUnsigned || len(own.Claim) > maxClaim || job.CheckWords(own.Args) != nil {
		return wire.Final("the arguments must be UTF-8 text of at most %s", text.Size(control.MaxUnsigned))
	}
	record, bundle, err := c.s.readScript(own.Script)
	if err != nil {
		return err
	}
	record.On, record.Keyboard, record.UnsignedArgs, record.StoredBytes = c.Machine, true, own.Args, ownRunCost
	return c.answer(m, func() (any, error) { return c.beginOwn(record, bundle, own.Claim) })
}

// beginOwn commits the start of a run that the machine began.
func (c *connection) beginOwn(record job.Run, bundle []byte, claim string) (any, error) {
	s, m := c.s, c.s.machines.Get(c.Machine)
	full := s.CheckSpace()
	if full != nil {
		full = wire.Final("%v", full)
	}
	if err := errors.Join(c.checkRoom(record), c.checkBudget(), full); err != nil {
		return nil, err
	}
	if !m.Takes(job.Workspace{}) {
		return nil, wire.Final("%s takes no more work until it has been reset", c.Machine)
	}
	now := time.Now()
	record.Submitted = now
	record, err := job.Advance(record, job.Start{Machine: c.Machine, Claim: claim, Reset: m.LastReset()}, now)
	if err != nil {
		return nil, wire.Final("%v", err)
	}
	add := func(record job.Run, also ...ledger.Record) error { return s.Ledger.Runs.Add(record, bundle, also...) }
	if err := s.commit(job.Run{}, record, now, add); err != nil {
		return nil, err
	}
	defer s.dispatch()
	return c.attach(s.track(record))
}

// readScript verifies a published script, and returns a new run of it.
func (s *Scheduler) readScript(script string) (_ job.Run, bundle []byte, _ error) {
	name, err := share.ParseName(script)
	if err != nil {
		return job.Run{}, nil, wire.Final("%v", err)
	}
	item, err := s.Share.Lookup(share.Scripts, name)
	if errors.Is(err, share.ErrNotFound) {
		return job.Run{}, nil, wire.Final("%v", err)
	} else if err != nil {
		return job.Run{}, nil, err
	}
	bundle, err = storage.ReadAll(s.loop.Context(), s.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
	if err != nil {
		return job.Run{}, nil, err
	}
	verified, err := job.VerifyScript(bundle, item.Pinned, s.Trusted)
	if err != nil {
		return job.Run{}, nil, wire.Final("%v", err)
	}
	p := verified.Predicate()
	return job.Run{
		ID: job.NewID(), State: job.Queued, Statement: verified.Pin(), Index: p.Index,
		Script: item.Pinned.String(), Command: p.Command, Timeout: p.Limits.Timeout(), Network: p.Network,
	}, bundle, nil
}
