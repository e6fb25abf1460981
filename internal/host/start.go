package host

import (
	"errors"
	"slices"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

const (
	// maxLive bounds what one machine can make the host hold besides its offers.
	maxLive = wire.MaxSlots + 16
	// maxUnsigned bounds the text that a machine may add to a run's record.
	maxUnsigned = 64 << 10
	maxClaim    = 64
	// ownRunCost is charged for the record of a run that a machine began, so that
	// even empty ones use up its budget.
	ownRunCost = 256 << 10
)

// errNotYours is the same for a run that does not exist and for another machine's.
var errNotYours = wire.Final("the host has no such run for this machine")

// start lets s execute a run that was offered to it, if mayBegin, or carry on with
// one that its machine started under the same claim.
func (h *Host) start(s *session, id string, asked wire.Start, mayBegin bool) (any, error) {
	l, claim := h.runs[id], asked.Claim
	if l != nil && l.State == job.Queued && l.holder == s && mayBegin && len(claim) <= maxClaim {
		if err := h.checkBudget(s.machine); wire.IsFinal(err) {
			_ = h.passOn(l, err.Error())
			return nil, err
		} else if err != nil {
			return nil, err
		}
		if l.Unconfined {
			h.touchAll() // The runs that were waiting for this machine have not waited in vain until now.
		}
		if err := h.advance(l, job.Start{Machine: s.machine, Claim: claim, Reset: h.machine(s.machine).history()}, time.Now()); err != nil {
			return nil, err
		}
		if l.Unconfined {
			h.withdrawBarred(s)
		}
		h.dispatch()
	}
	run, err := h.record(id)
	switch {
	case errors.Is(err, ledger.ErrNotFound), err == nil && (run.Machine != s.machine || run.Claim != claim || !h.minds(run)):
		return nil, errNotYours
	case err != nil:
		return nil, err
	case mayBegin && run.State != job.Running:
		if l != nil && l.State == job.Lost { // It never heard that it might start, so nothing will come to free its slot.
			h.lose(l, true, "")
		}
		return nil, wire.Final("the run is %s", run.State)
	case run.Closed:
		return wire.Resume{Run: id, Done: true}, nil
	case l == nil: // Given up as lost, and back with its results.
		if err := h.checkRoom(s.machine); err != nil {
			return nil, err
		}
		l = h.track(run)
		h.readCancelMark(l)
	case l.sealing:
		return nil, retry("the host is busy with this run")
	}
	if trouble := text.Clip(asked.Trouble, 300); trouble != l.trouble {
		if l.trouble = trouble; trouble != "" {
			h.logFor(s.machine, "run %s: %s cannot deliver: %s", id, s.machine, trouble)
		}
	}
	return h.attach(s, l)
}

func (h *Host) record(id string) (job.Run, error) {
	if l := h.runs[id]; l != nil {
		return l.Run, nil
	}
	return h.Ledger.Run(id)
}

func (h *Host) attach(s *session, l *live) (any, error) {
	l.hold(s)
	l.upload = nil
	used, err := h.Ledger.Usage(s.machine)
	resume := wire.Resume{Run: l.ID, Cancel: l.CancelAsked, Room: max(0, min(job.MaxOutputBytes, h.MachineBudget-used))}
	resume.NoMD5 = h.bucketFor(l) == h.Embedded
	l.room = max(l.room, resume.Room)
	for stream, log := range l.logs {
		resume.Offsets[stream] = log.size()
	}
	return resume, err
}

func (h *Host) checkBudget(machine string) error {
	used, err := h.Ledger.Usage(machine)
	if err == nil && used >= h.MachineBudget {
		err = h.overBudget(machine)
	}
	return err
}

func (h *Host) overBudget(machine string) error {
	return wire.Final("the results of %s have reached their limit of %s; raise machine_budget in the host's config.toml, or remove old ones with `playpen gc --older-than 30d`", machine, text.Size(h.MachineBudget))
}

// checkRoom says why a machine may not bring up one more run by itself.
func (h *Host) checkRoom(machine string) error {
	if h.machine(machine).reset != nil {
		return retry(machine + " is being reset")
	}
	n := 0
	for _, l := range h.active {
		if l.Machine == machine {
			n++
		}
	}
	if n >= maxLive {
		return retry("this machine has too many runs under way; let some finish")
	}
	return nil
}

func (h *Host) declined(s *session, id string, refusal wire.Refusal) error {
	l := s.runs[id]
	if l == nil || l.State != job.Queued {
		return errNotYours
	}
	if w, ok := h.open(l.Workspace); ok && refusal.WorkspaceGone {
		return h.destroy(w, "%s was restored or wiped", s.machine)
	}
	return h.passOn(l, s.machine+" refused the job: "+refusal.Reason)
}

// passOn takes a run from a machine that cannot start it. It is refused only if no
// other is left to try.
func (h *Host) passOn(l *live, reason string) error {
	if l.declined = append(l.declined, l.holder.machine); !h.untried(l) {
		return h.refuse(l, "%s", reason)
	}
	h.requeue(l)
	h.dispatch()
	return nil
}

// untried reports whether a connected machine that could take l has not declined it.
func (h *Host) untried(l *live) bool {
	for name := range h.waiting {
		mayTake := job.MayRunOn(l.On, name) && h.available(name) && !h.machine(name).barred(l)
		if mayTake && !slices.Contains(l.declined, name) {
			return true
		}
	}
	return false
}

// startOwn records a run of a published script that a machine begins from its keyboard.
func (h *Host) startOwn(s *session, own wire.Own) (any, error) {
	size := 0
	for _, arg := range own.Args {
		size += len(arg) + 1
	}
	if size > maxUnsigned || len(own.Claim) > maxClaim || job.CheckWords(own.Args) != nil {
		return nil, wire.Final("the arguments must be UTF-8 text of at most %s", text.Size(maxUnsigned))
	}
	if err := errors.Join(h.checkRoom(s.machine), h.checkBudget(s.machine), h.checkSpace()); err != nil {
		return nil, err
	}
	m := h.machine(s.machine)
	if !m.takes(job.Workspace{}) {
		return nil, wire.Final("%s takes no more work until it has been reset", s.machine)
	}
	name, err := share.ParseName(own.Script)
	if err != nil {
		return nil, wire.Final("%v", err)
	}
	item, err := h.Share.Lookup(share.Scripts, name)
	if errors.Is(err, share.ErrNotFound) {
		return nil, wire.Final("%v", err)
	} else if err != nil {
		return nil, err
	}
	bundle, err := storage.ReadAll(h.ctx, h.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
	if err != nil {
		return nil, err
	}
	verified, err := job.VerifyScript(bundle, item.Pinned, h.Trusted)
	if err != nil {
		return nil, wire.Final("%v", err)
	}
	script, now := verified.Predicate(), time.Now()
	run, err := job.Advance(job.Run{
		ID: job.NewID(), State: job.Queued, Statement: verified.Pin(), Index: script.Index,
		Script: item.Pinned.String(), Command: script.Command, On: s.machine, Timeout: script.Limits.Timeout(),
		Keyboard: true, UnsignedArgs: own.Args, StoredBytes: ownRunCost, Submitted: now,
	}, job.Start{Machine: s.machine, Claim: own.Claim, Reset: m.history()}, now)
	if err != nil {
		return nil, wire.Final("%v", err)
	}
	also := h.consequences(job.Run{}, run, now)
	if err := h.Ledger.Add(run, bundle, also...); err != nil {
		return nil, err
	}
	h.remember(also)
	defer h.dispatch()
	return h.attach(s, h.track(run))
}
