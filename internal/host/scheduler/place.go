package scheduler

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/reset"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

// Place chooses the machine for a job that has to be signed for one, and opens its
// workspace. It waits up to need.Wait for a machine that will do, and tells
// note if it has to pass one over.
func (s *Scheduler) Place(
	ctx context.Context, need job.Need, note func(string) error,
) (place job.Placement, err error) {
	if need.Workspace != "" {
		if err := share.CheckName(need.Workspace); err != nil {
			return place, refusal.BadWorkspaceName.Because(err)
		}
	}
	limited, cancel := context.WithTimeout(ctx, need.Wait)
	defer cancel()
	wanted := &job.Run{On: need.On, Wait: need.Wait}
	var passedOver, said string
	placedOrNews := func() bool {
		place, err = s.workspaces.place(need)
		place.Fenced = s.isFenced(place.Machine)
		if c := s.fleet.runners[place.Machine]; err == nil && c != nil && need.UsesHost {
			err = c.checkRelays()
		}
		passedOver = ""
		if err == nil && place.Machine == "" && s.fleet.takenOver(wanted) != "" {
			passedOver = s.fleet.whyAlone(wanted)
		}
		hasNews := passedOver != "" && passedOver != said && need.Wait > 0
		return err != nil || place.Machine != "" || hasNews
	}
	for s.loop.Await(limited, placedOrNews) == nil {
		if err != nil || place.Machine != "" {
			return place, err
		}
		if err := note(passedOver); err != nil {
			return place, err
		}
		said = passedOver
	}
	return place, s.loop.Do(func() error {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case need.Unconfined && need.On == "" && passedOver == "":
			return refusal.NoUnconfinedMachine.With(refusal.Fields{"waited": text.Duration(need.Wait)})
		}
		return s.fleet.whyNobodyCame(wanted)
	})
}

// place returns no machine if none will do yet.
func (ws *workspaces) place(need job.Need) (place job.Placement, _ error) {
	s := ws.s
	entering := need.Action != "" && need.Action != job.ActionStart
	if w, exists := ws.byName[strings.ToLower(need.Workspace)]; entering {
		if !exists || w.Runs == 0 && w.Live == nil {
			return place, refusal.NothingToEnter.With(refusal.Fields{"workspace": need.Workspace})
		}
		if need.On == "" && w.Machine == job.LocalMachine {
			need.On = w.Machine
		}
	}
	if err := s.checkOpenFor(need.On); err != nil {
		return place, err
	}
	ws.expire()
	place.Unconfined = need.Unconfined
	w, exists := ws.byName[strings.ToLower(need.Workspace)]
	if need.Resume && w.Runs == 0 {
		return place, refusal.NothingToResume.With(refusal.Fields{"workspace": need.Workspace})
	}
	if exists {
		fits := s.fleet.answersTo(w.Machine, need.On)
		empty := w.Runs == 0 && !anyIn(s.runs, w.Workspace)
		named := need.On != "" || w.Live != nil && w.Live.Named
		distrusted := !named && s.machines.Get(w.Machine).StaysDistrusted(w.Workspace)
		away := need.On == "" && !s.fleet.expected(w.Machine)
		switch {
		case empty && (!fits || distrusted || away || w.Destroyed != ""):
			// Nothing is in it, so it may begin again elsewhere.
		case w.Destroyed != "":
			return place, ws.whyClosed(w.Workspace)
		case !fits && w.Machine == job.LocalMachine:
			return place, refusal.WorkspaceIsLocal.With(refusal.Fields{"workspace": w.Name})
		case !fits:
			return place, refusal.WorkspaceElsewhere.With(refusal.Fields{"workspace": w.Name, "machine": w.Machine})
		case distrusted:
			return place, refusal.WorkspaceTakenOver.With(refusal.Fields{"workspace": w.Name, "machine": w.Machine})
		default:
			return ws.placeIn(w, need)
		}
	}
	place.Machine = ws.chooseMachine(need)
	if place.Machine == "" || need.Workspace == "" {
		return place, nil
	}
	if len(ws.openOn(place.Machine)) >= job.MaxWorkspaces {
		limit := strconv.Itoa(job.MaxWorkspaces)
		return place, refusal.TooManyWorkspaces.With(refusal.Fields{"machine": place.Machine, "limit": limit})
	}
	if err := ws.checkAction(place.Machine, need.Action, true); err != nil {
		return place, err
	}
	now := time.Now()
	w = ledger.Workspace{
		Workspace: job.Workspace{Name: need.Workspace, ID: job.NewID()}, Machine: place.Machine,
		Created: now, LastUsed: now, Scratch: need.Scratch,
	}
	if err := ws.save(w); err != nil {
		return place, refusal.WorkspaceNotRecorded.Because(err)
	}
	ws.announce(place.Machine)
	ws.expire() // This sets the timer, which a scratch workspace needs sooner.
	return ws.placeIn(w, need)
}

// placeIn returns the place of a job in an open workspace.
func (ws *workspaces) placeIn(w ledger.Workspace, need job.Need) (job.Placement, error) {
	place := job.Placement{Start: w.Starts + 1}
	place.Machine, place.Workspace, place.Unconfined = w.Machine, w.Workspace, need.Unconfined
	needsSandbox := need.Action != "" && need.Action != job.ActionStart && !need.Action.IsCopy()
	if w.Live != nil {
		place.Start, place.Policy, place.Named = w.Starts, &w.Live.Policy, w.Live.Named
	} else if needsSandbox {
		return place, notLive(w)
	}
	return place, nil
}

// chooseMachine returns the least loaded machine that will do, taking equals in turn.
func (ws *workspaces) chooseMachine(need job.Need) string {
	f := &ws.s.fleet
	if need.On != "" && !f.isPool(need.On) {
		return need.On
	}
	// A run or a workspace counts twice, so that a reset in progress decides only between machines that are equal.
	load := map[string]int{}
	for name, m := range f.machines.All() {
		permitsUnconfined, runs := m.LikelyPermitsUnconfined(), len(ws.s.queue[name])
		if c := f.runners[name]; c != nil {
			permitsUnconfined, runs = c.about.Unconfined, runs+len(c.runs)
		}
		distrusted := m.StaysDistrusted(job.Workspace{})
		unfit := need.On == "" && (distrusted || need.Unconfined && !permitsUnconfined)
		if unfit || !f.answersTo(name, need.On) || !f.expected(name) {
			continue
		}
		load[name] = 2 * (runs + len(ws.openOn(name)))
		noRoom := ws.checkAction(name, need.Action, true) != nil
		if distrusted || noRoom || m.UsedUp() && ws.isOpen(m.Holder()) {
			load[name] += 2 * job.MaxQueued // A workspace may hold it for a day, and a takeover for ever.
		} else if m.Phase() != reset.InService {
			load[name]++
		}
	}
	if len(load) == 0 {
		return ""
	}
	name := slices.MinFunc(slices.Sorted(maps.Keys(load)), func(a, b string) int {
		return cmp.Or(cmp.Compare(load[a], load[b]), f.chosen[a].Compare(f.chosen[b]))
	})
	f.chosen[name] = time.Now()
	return name
}
