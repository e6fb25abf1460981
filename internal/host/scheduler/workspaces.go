package scheduler

import (
	"errors"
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

// scratchIdle is how long a scratch workspace waits for its shell.
const scratchIdle = time.Minute

// workspaces holds the ledger's workspaces. One is open until it is removed or destroyed.
type workspaces struct {
	s      *Scheduler
	byName map[string]ledger.Workspace // The names are in lower case.
	expiry *time.Timer
}

func (ws *workspaces) load() error {
	all, err := ws.s.Ledger.Workspaces()
	ws.byName = map[string]ledger.Workspace{}
	for _, w := range all {
		ws.remember(w)
	}
	ws.expiry = ws.s.loop.After(0, ws.expire)
	return err
}

func (ws *workspaces) remember(w ledger.Workspace) { ws.byName[strings.ToLower(w.Name)] = w }

func (ws *workspaces) save(w ledger.Workspace) error {
	err := ws.s.Ledger.Save(w)
	if err == nil {
		ws.remember(w)
	}
	return err
}

// find returns the record that has w's name, and whether that is w and is open.
func (ws *workspaces) find(w job.Workspace) (_ ledger.Workspace, open bool) {
	record := ws.byName[strings.ToLower(w.Name)]
	return record, w.IsSet() && record.ID == w.ID && record.Destroyed == ""
}

func (ws *workspaces) isOpen(w job.Workspace) bool {
	_, open := ws.find(w)
	return open
}

// whyClosed explains a workspace that is not open.
func (ws *workspaces) whyClosed(w job.Workspace) error {
	if record, _ := ws.find(w); record.ID == w.ID {
		return refusal.WorkspaceDestroyed.With(refusal.Fields{"workspace": w.Name, "reason": record.Destroyed})
	}
	return refusal.WorkspaceRemoved.With(refusal.Fields{"workspace": w.Name})
}

// openOn returns the open workspaces of a machine.
func (ws *workspaces) openOn(machine string) (open []ledger.Workspace) {
	for _, w := range ws.byName {
		if w.Machine == machine && w.Destroyed == "" {
			open = append(open, w)
		}
	}
	return open
}

// anyIn reports whether one of runs is in the workspace w.
func anyIn(runs map[string]*run, w job.Workspace) bool {
	for _, r := range runs {
		if r.Workspace == w {
			return true
		}
	}
	return false
}

// announce tells a machine which workspaces to keep. It removes all others.
func (ws *workspaces) announce(machine string) {
	ws.s.endGrants()
	if c := ws.s.fleet.runners[machine]; c != nil {
		keep := wire.Workspaces{Live: ws.liveOn(machine)}
		for _, w := range ws.openOn(machine) {
			keep.IDs = append(keep.IDs, w.ID)
		}
		c.Send(wire.New(wire.OpWorkspaces, "", keep))
	}
}

// RemoveWorkspace destroys a workspace and frees its name. Its runs are stopped.
func (s *Scheduler) RemoveWorkspace(name string) error {
	return s.loop.Do(func() error {
		w := s.workspaces.byName[strings.ToLower(name)]
		err := s.workspaces.forget(name)
		if errors.Is(err, ledger.ErrNotFound) {
			return refusal.NoSuchWorkspace.With(refusal.Fields{"workspace": name})
		} else if err != nil {
			return refusal.HostFailed.Because(err)
		}
		s.workspaces.stopRuns(w)
		return nil
	})
}

func (ws *workspaces) forget(name string) error {
	err := ws.s.Ledger.RemoveWorkspace(name)
	if err == nil {
		delete(ws.byName, strings.ToLower(name))
	}
	return err
}

// destroy records that a workspace has ended without being asked to.
func (ws *workspaces) destroy(w ledger.Workspace, reason string) error {
	w.Destroyed, w.Live = reason, nil
	err := ws.save(w)
	if err == nil {
		ws.stopRuns(w)
	}
	return err
}

// stopRuns ends the runs of a workspace that has just been closed, and has its machine remove it.
func (ws *workspaces) stopRuns(w ledger.Workspace) {
	ws.announce(w.Machine)
	for _, r := range ws.s.runs {
		switch {
		case r.Workspace != w.Workspace:
		case r.State == job.Queued:
			_ = r.refuse(ws.whyClosed(w.Workspace))
		default:
			_ = r.cancel()
		}
	}
	ws.s.dispatch()
}

// afterRun acts on what the end of a run means for its workspace.
func (ws *workspaces) afterRun(ended job.Run) {
	w, open := ws.find(ended.Workspace)
	failedStart := ended.Live.Action == job.ActionStart && w.Live == nil
	switch {
	case !open:
	case w.Scratch && (failedStart || ended.Live.Action == job.ActionShell):
		ws.remove(w)
	case failedStart:
		ws.endStaleRuns(w.Workspace)
	}
}

// remove forgets a workspace that nobody will ask for again. If that fails, it expires later.
func (ws *workspaces) remove(w ledger.Workspace) {
	if ws.forget(w.Name) == nil {
		ws.stopRuns(w)
	}
}

// expire destroys the workspaces that have been idle too long, and sets the timer for the next.
func (ws *workspaces) expire() {
	s, limit := ws.s, ws.s.WorkspaceIdle
	next := limit
	for _, w := range ws.byName {
		idle := time.Now().Round(0).Sub(w.LastUsed) // This uses the wall clock, which counts the time asleep.
		expired := idle >= limit && !anyIn(s.runs, w.Workspace)
		switch {
		case w.Scratch && idle >= scratchIdle && !anyIn(s.runs, w.Workspace): // Its shell never came.
			ws.remove(w)
		case w.Scratch:
			next = min(next, scratchIdle)
		case w.Destroyed != "" && idle > forgetAfter, expired && w.Runs == 0:
			_ = ws.forget(w.Name)
		case w.Destroyed != "":
		case idle < limit:
			next = min(next, limit-idle)
		case expired && s.handles(w.Machine):
			if err := ws.destroy(w, "it expired after "+text.Duration(limit)+" idle"); err != nil {
				s.Logf("workspace %s: %v", w.Name, err)
			}
		}
	}
	ws.expiry.Reset(next)
}
