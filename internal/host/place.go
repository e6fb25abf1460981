package host

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage/share"
)

// Place chooses the machine for a job that has to be signed for one, and opens its
// workspace. It waits up to need.Wait for a machine that will do, and tells
// note if it has to pass one over.
func (h *Host) Place(ctx context.Context, need job.Need, note func(string) error) (job.Place, error) {
	if err := share.CheckName(need.Workspace); need.Workspace != "" && err != nil {
		return job.Place{}, wire.Final("%v", err)
	}
	timeout := time.After(need.Wait)
	waiting, said := &live{Run: job.Run{On: need.On, Wait: need.Wait}}, ""
	for {
		h.mu.Lock()
		place, err := h.place(need)
		passedOver := ""
		if err == nil && place.Machine == "" && h.takeoverInTheWay(waiting) != "" {
			passedOver = h.whyAlone(waiting)
		}
		changed := h.fleetChanged.next()
		h.mu.Unlock()
		if err != nil || place.Machine != "" {
			return place, err
		}
		if passedOver != "" && passedOver != said && need.Wait > 0 {
			if err := note(passedOver); err != nil {
				return place, err
			}
			said = passedOver
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return place, ctx.Err()
		case <-timeout:
			if need.Unconfined && need.On == "" && passedOver == "" {
				return place, wire.Final("no machine that permits unconfined jobs is connected (waited %s); start one with `playpen-runner --allow-unconfined`", text.Duration(need.Wait))
			}
			h.mu.Lock()
			defer h.mu.Unlock()
			return place, h.nobodyCame(waiting)
		}
	}
}

// place returns no machine if none will do yet.
func (h *Host) place(need job.Need) (place job.Place, _ error) {
	switch {
	case h.ctx.Err() != nil:
		return place, errStopping
	case !h.minds(job.Run{On: need.On}):
		return place, errLocalOnly
	}
	h.expire()
	place.Unconfined = need.Unconfined
	w, ok := h.workspaces[strings.ToLower(need.Workspace)]
	if need.Resume && w.Runs == 0 {
		return place, refusal.NothingToResume.With(refusal.Fields{"workspace": need.Workspace})
	}
	if ok {
		fits := h.answersTo(w.Machine, need.On)
		empty := w.Runs == 0 && !h.inUse(w.Workspace, false)
		barred := need.On == "" && h.outOfBounds(w.Machine, w.Workspace)
		switch {
		case empty && (!fits || barred || w.Destroyed != "" || need.On == "" && !h.expected(w.Machine)):
			// Nothing is in it, so it may begin again elsewhere.
		case w.Destroyed != "":
			return place, h.whyClosed(w.Workspace)
		case !fits && w.Machine == job.LocalMachine:
			return place, refusal.WorkspaceIsLocal.With(refusal.Fields{"workspace": w.Name})
		case !fits:
			return place, refusal.WorkspaceElsewhere.With(refusal.Fields{"workspace": w.Name, "machine": w.Machine})
		case barred:
			return place, wire.Final("the workspace %s is on %s, but %s", w.Name, w.Machine, explainTakeover(w.Machine))
		default:
			place.Machine, place.Workspace = w.Machine, w.Workspace
			return place, nil
		}
	}
	if place.Machine = h.choose(need); place.Machine == "" || need.Workspace == "" {
		return place, nil
	}
	if len(h.openOn(place.Machine)) >= job.MaxWorkspaces {
		return place, wire.Final("%s has reached the limit of %d workspaces; remove some with `playpen workspaces remove NAME`", place.Machine, job.MaxWorkspaces)
	}
	place.Workspace = job.Workspace{Name: need.Workspace, ID: job.NewID()}
	now := time.Now()
	if err := h.save(ledger.Workspace{Workspace: place.Workspace, Machine: place.Machine, Created: now, LastUsed: now}); err != nil {
		return place, wire.Final("cannot record the workspace: %v", err)
	}
	h.announce(place.Machine)
	return place, nil
}

// choose returns the least loaded machine that will do, taking equals in turn.
func (h *Host) choose(need job.Need) string {
	if need.On != "" && !h.isPool(need.On) {
		return need.On
	}
	load := map[string]int{}
	for name, m := range h.machines {
		s := h.waiting[name]
		// One that is away being reset is taken to be as it was, or as VMs usually are.
		permits := s != nil && s.unconfined || s == nil && (m.wear.Unconfined || m.plan.Pool != "")
		if !h.answersTo(name, need.On) || !h.expected(name) || need.Unconfined && !permits && need.On == "" {
			continue
		}
		outOfBounds := h.outOfBounds(name, job.Workspace{})
		if outOfBounds && need.On == "" {
			continue
		}
		if load[name] = 2 * len(h.openOn(name)); s != nil {
			load[name] += 2 * len(s.runs)
		}
		if _, held := h.open(m.wear.Holder); held && m.spent() || outOfBounds {
			load[name] += 2 * job.MaxQueued // It may be taken for a day, or dirty for good.
		} else if !m.inService() {
			load[name]++
		}
	}
	if len(load) == 0 {
		return ""
	}
	for name := range load {
		load[name] += 2 * len(h.queue[name])
	}
	name := slices.MinFunc(slices.Sorted(maps.Keys(load)), func(a, b string) int {
		return cmp.Or(cmp.Compare(load[a], load[b]), h.chosen[a].Compare(h.chosen[b]))
	})
	h.chosen[name] = time.Now()
	return name
}

// answersTo reports whether machine is among those that a Need's On means.
func (h *Host) answersTo(machine, on string) bool {
	return job.MayRunOn(on, machine) || on != "" && h.machine(machine).plan.Pool == on
}

func (h *Host) isPool(name string) bool {
	for _, m := range h.machines {
		if m.plan.Pool == name && m.plan.Machine != name {
			return true
		}
	}
	return false
}

// expected reports whether machine takes work now, or will once it has been reset.
func (h *Host) expected(machine string) bool {
	return h.available(machine) || h.machine(machine).reset != nil
}

// available reports whether machine takes work now.
func (h *Host) available(machine string) bool {
	return h.waiting[machine] != nil && h.machine(machine).inService()
}
