package scheduler

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

// stopTimeout is how long a machine has to say that a stopped workspace's processes are dead.
const stopTimeout = 20 * time.Second

// checkAction says why a machine cannot take a job with that action. With adding, the job would make one more of its
// workspaces live. Nothing is known of a machine that is not connected, so checkOffer looks again once it is.
func (ws *workspaces) checkAction(machine string, action job.Action, adding bool) error {
	c := ws.s.fleet.runners[machine]
	switch {
	case c == nil || action == "":
		return nil
	case c.mostLive == 0:
		return refusal.RunnerTooOld.With(refusal.Fields{"machine": machine})
	case adding && len(ws.liveOn(machine)) >= c.mostLive:
		return c.tooManyLive()
	}
	return nil
}

func (c *connection) tooManyLive() error {
	return refusal.TooManyLive.With(refusal.Fields{"machine": c.Machine, "limit": strconv.Itoa(c.mostLive)})
}

// checkRelays refuses a runner that knows of no secrets and host ports. Those came with live workspaces.
func (c *connection) checkRelays() error {
	if c.mostLive == 0 {
		return refusal.RunnerCannotRelay.With(refusal.Fields{"machine": c.Machine})
	}
	return nil
}

// checkOffer says why c cannot be offered r, which may have been accepted while its machine was away.
func (c *connection) checkOffer(r *run) error {
	ws := &c.s.workspaces
	if err := c.checkRelays(); err != nil && r.Network.UsesHost() {
		return err
	}
	if err := ws.checkAction(c.Machine, r.Live.Action, false); err != nil || r.Live.Action != job.ActionStart {
		return err
	}
	others := 0
	for _, w := range ws.openOn(c.Machine) {
		switch isReady := w.Live != nil && !w.Live.Since.IsZero(); {
		case isReady && w.Workspace == r.Workspace:
			return nil
		case isReady, w.Live != nil && anyIn(c.runs, w.Workspace):
			others++
		}
	}
	if others >= c.mostLive {
		return c.tooManyLive()
	}
	return nil
}

// liveOn returns the present start of each of a machine's live workspaces, by ID.
func (ws *workspaces) liveOn(machine string) map[string]int {
	starts := map[string]int{}
	for _, w := range ws.openOn(machine) {
		if w.Live != nil {
			starts[w.ID] = w.Starts
		}
	}
	return starts
}

// checkStart says why a job was not signed for its workspace as that now is: live under the same start, or not live.
func checkStart(w ledger.Workspace, signed job.Live) error {
	switch {
	case w.Live == nil && signed.InSandbox():
		return notLive(w)
	case w.Live != nil && signed.Start != w.Starts:
		return refusal.StartedMeanwhile.With(refusal.Fields{"workspace": w.Name})
	}
	return nil
}

func notLive(w ledger.Workspace) error {
	arguments := w.Name
	if w.Machine == job.LocalMachine {
		arguments = "--local " + w.Name
	}
	return refusal.NotLive.With(refusal.Fields{"workspace": w.Name, "arguments": arguments})
}

// admit checks a new job against its workspace. For one that starts it, it returns the changed record of that.
func (ws *workspaces) admit(j job.Job, with job.Submission) ([]ledger.Record, error) {
	if !j.Workspace.IsSet() {
		return nil, nil
	}
	w, open := ws.find(j.Workspace)
	if !open {
		return nil, ws.whyClosed(j.Workspace)
	}
	isStart := j.Live.Action == job.ActionStart
	if err := ws.checkAction(w.Machine, j.Live.Action, isStart && w.Live == nil); err != nil {
		return nil, err
	}
	if isStart && w.Live == nil && j.Live.Start == w.Starts+1 {
		w.Starts, w.Live, w.Labels = j.Live.Start, &ledger.Live{Policy: j.LivePolicy()}, nil
	}
	if err := checkStart(w, j.Live); err != nil || !isStart {
		return nil, err
	}
	if err := w.Live.Policy.CheckSame(w.Name, j.LivePolicy()); err != nil {
		return nil, err
	}
	w.Live = &ledger.Live{Policy: w.Live.Policy, Since: w.Live.Since, Named: w.Live.Named || !with.Picked}
	w.Labels = w.Labels.With(with.Labels)
	return []ledger.Record{w}, nil
}

// afterStart returns what a workspace becomes when a job that starts it has ended. It is live only if one succeeds.
func (ws *workspaces) afterStart(w ledger.Workspace, ended job.Run) ledger.Workspace {
	if w.Live == nil || !w.Live.Since.IsZero() || ended.Live.Start != w.Starts {
		return w
	}
	if ended.State == job.Succeeded {
		w.Live = &ledger.Live{Policy: w.Live.Policy, Since: ended.Finished, Named: w.Live.Named}
		return w
	}
	for _, r := range ws.s.runs {
		if r.ID != ended.ID && r.Workspace == w.Workspace && r.Live == ended.Live && !r.State.Final() {
			return w // The same start was asked for twice.
		}
	}
	w.Live = nil
	return w
}

// endStaleRuns ends the runs of a start that is over, and has the machine stop its sandbox.
func (ws *workspaces) endStaleRuns(of job.Workspace) {
	w, open := ws.find(of)
	if !open {
		return
	}
	ws.announce(w.Machine) // This goes first, so that the machine can say why the runs were cancelled.
	for _, r := range ws.s.runs {
		if r.Workspace != of || !r.Live.InSandbox() {
			continue
		}
		if why := checkStart(w, r.Live); why != nil && r.State == job.Queued {
			_ = r.refuse(why)
		} else if why != nil && !r.CancelAsked {
			_ = r.cancel()
		}
	}
}

// mayOfferLive reports whether it is the turn of a run in a live workspace. Until the start has succeeded, that runs
// alone. Then the commands run side by side, but the cells one at a time.
func (c *connection) mayOfferLive(r *run) bool {
	w, _ := c.s.workspaces.find(r.Workspace)
	var beside []*run
	for _, other := range c.s.active {
		if other.Workspace == r.Workspace {
			beside = append(beside, other)
		}
	}
	isCell := func(r *run) bool { return r.Live.Action == job.ActionCell }
	switch {
	case w.Live == nil:
		return false
	case w.Live.Since.IsZero():
		return r.Live.Action == job.ActionStart && len(beside) == 0
	case isCell(r) && slices.ContainsFunc(beside, isCell):
		return false
	}
	return len(beside) < job.MaxCommands
}

// StopWorkspace ends all processes of a live workspace, and keeps its files. It returns once its machine has said that
// they are dead. Stopping a workspace that is not live changes nothing.
func (s *Scheduler) StopWorkspace(ctx context.Context, name string) error {
	var w ledger.Workspace
	err := s.loop.Do(func() error {
		var exists bool
		if w, exists = s.workspaces.byName[strings.ToLower(name)]; !exists {
			return refusal.NoSuchWorkspace.With(refusal.Fields{"workspace": name})
		}
		w.Live = nil
		if err := s.workspaces.save(w); err != nil {
			return refusal.HostFailed.Because(err)
		}
		s.workspaces.endStaleRuns(w.Workspace)
		s.dispatch()
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	confirmed := false
	_ = s.loop.Await(ctx, func() bool {
		c := s.fleet.runners[w.Machine]
		if c == nil {
			confirmed = w.Machine == job.LocalMachine || w.Starts == 0 || w.Destroyed != ""
			return true
		}
		ending := slices.ContainsFunc(slices.Collect(maps.Values(c.runs)), func(r *run) bool {
			return r.Workspace == w.Workspace && r.Live.InSandbox() && r.Live.Start <= w.Starts
		})
		now, _ := s.workspaces.find(w.Workspace)
		startedAgain := now.Starts > w.Starts // Its machine begins that start only once this one is gone.
		confirmed = !ending && (!c.sandboxes[w.ID] || startedAgain)
		return confirmed
	})
	if !confirmed {
		return refusal.StopUnconfirmed.With(refusal.Fields{"workspace": w.Name, "machine": w.Machine})
	}
	return nil
}

// setSandboxes takes in a machine's word on which of its workspaces may have processes.
func (c *connection) setSandboxes(ids []string) {
	if c.Machine == job.LocalMachine && len(c.sandboxes) > 0 {
		c.s.idleSince = time.Now()
	}
	c.sandboxes = map[string]bool{}
	for _, id := range ids[:min(len(ids), 2*job.MaxLiveWorkspaces)] {
		if job.IsID(id) {
			c.sandboxes[id] = true
		}
	}
	c.s.loop.Notify()
}

// LiveLocally names the workspaces that have a sandbox on this computer, which ends when this server does.
func (s *Scheduler) LiveLocally() (names []string) {
	s.loop.Run(func() { names = s.local.liveWorkspaces() })
	return names
}

// hasSandboxes also counts that of a stopped workspace, until it is gone.
func (l *localRunner) hasSandboxes() bool {
	c := l.s.fleet.runners[job.LocalMachine]
	return c != nil && len(c.sandboxes) > 0
}

func (l *localRunner) liveWorkspaces() (names []string) {
	if c := l.s.fleet.runners[job.LocalMachine]; c != nil {
		for _, w := range l.s.workspaces.openOn(job.LocalMachine) {
			if w.Live != nil && c.sandboxes[w.ID] {
				names = append(names, w.Name)
			}
		}
	}
	slices.Sort(names)
	return names
}
