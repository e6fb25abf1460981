package host

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// forgetAfter is how long the record of a destroyed workspace is kept.
const forgetAfter = 90 * 24 * time.Hour

func (h *Host) loadWorkspaces() error {
	all, err := h.Ledger.Workspaces()
	h.workspaces = map[string]ledger.Workspace{}
	for _, w := range all {
		h.workspaces[strings.ToLower(w.Name)] = w
	}
	return err
}

// open returns the record of a workspace that has been neither removed nor destroyed.
func (h *Host) open(w job.Workspace) (ledger.Workspace, bool) {
	record := h.workspaces[strings.ToLower(w.Name)]
	return record, w.IsSet() && record.ID == w.ID && record.Destroyed == ""
}

// whyClosed explains a workspace that is not open.
func (h *Host) whyClosed(w job.Workspace) error {
	if record, _ := h.open(w); record.ID == w.ID {
		return refusal.WorkspaceDestroyed.With(refusal.Fields{"workspace": w.Name, "reason": record.Destroyed})
	}
	return refusal.WorkspaceRemoved.With(refusal.Fields{"workspace": w.Name})
}

// openOn returns the open workspaces of a machine.
func (h *Host) openOn(machine string) (open []ledger.Workspace) {
	for _, w := range h.workspaces {
		if w.Machine == machine && w.Destroyed == "" {
			open = append(open, w)
		}
	}
	return open
}

// inUse reports whether a run in that workspace is unfinished, or, with begun, has left the queue.
func (h *Host) inUse(w job.Workspace, begun bool) bool {
	runs := h.runs
	if begun {
		runs = h.active
	}
	for _, l := range runs {
		if l.Workspace == w {
			return true
		}
	}
	return false
}

// announce tells a machine which workspaces to keep. It removes all others.
func (h *Host) announce(machine string) {
	if s := h.waiting[machine]; s != nil {
		var keep wire.Workspaces
		for _, w := range h.openOn(machine) {
			keep.IDs = append(keep.IDs, w.ID)
		}
		s.send(wire.New(wire.OpWorkspaces, "", keep))
	}
}

// RemoveWorkspace destroys a workspace and frees its name. Its runs are stopped.
func (h *Host) RemoveWorkspace(name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.workspaces[strings.ToLower(name)]
	if err := h.Ledger.RemoveWorkspace(name); errors.Is(err, ledger.ErrNotFound) {
		return refusal.NoSuchWorkspace.With(refusal.Fields{"workspace": name})
	} else if err != nil {
		return wire.Final("%v", err)
	}
	delete(h.workspaces, strings.ToLower(name))
	h.closed(w)
	return nil
}

// destroy records that a workspace has ended without being asked to.
func (h *Host) destroy(w ledger.Workspace, format string, args ...any) error {
	w.Destroyed = fmt.Sprintf(format, args...)
	if err := h.save(w); err != nil {
		return err
	}
	h.closed(w)
	return nil
}

func (h *Host) closed(w ledger.Workspace) {
	for _, l := range h.runs {
		switch {
		case l.Workspace != w.Workspace:
		case l.State == job.Queued:
			_ = h.refuse(l, "%w", h.whyClosed(w.Workspace))
		default:
			_ = h.cancel(l)
		}
	}
	h.announce(w.Machine)
	h.dispatch()
}

// expire destroys the workspaces that have been idle too long, and sets the timer for the next.
func (h *Host) expire() {
	next := h.WorkspaceIdle
	for key, w := range h.workspaces {
		switch idle := time.Now().Round(0).Sub(w.LastUsed); { // By the wall clock, which counts sleep.
		case w.Destroyed != "" && idle > forgetAfter || w.Runs == 0 && idle >= h.WorkspaceIdle && !h.inUse(w.Workspace, false):
			if h.Ledger.RemoveWorkspace(w.Name) == nil {
				delete(h.workspaces, key)
			}
		case w.Destroyed != "":
		case idle < h.WorkspaceIdle:
			next = min(next, h.WorkspaceIdle-idle)
		case !h.inUse(w.Workspace, false) && (!h.LocalOnly || w.Machine == job.LocalMachine):
			if err := h.destroy(w, "it expired after %s idle", text.Duration(h.WorkspaceIdle)); err != nil {
				h.Logf("workspace %s: %v", w.Name, err)
			}
		}
	}
	h.expiry.Reset(next)
}
