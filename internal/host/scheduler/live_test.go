package scheduler_test

import (
	"context"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
	"playpen/test/hostrig"
)

// A liveRig is a host with one machine, which has one slot and keeps two live workspaces.
type liveRig struct {
	*hostrig.Host
	t       *testing.T
	machine string
	c       *hostrig.Machine
}

func withLiveRig(t *testing.T, machine string, test func(*testing.T, *liveRig), changes ...func(*scheduler.Options)) {
	synctest.Test(t, func(t *testing.T) {
		r := &liveRig{Host: hostrig.New(t, changes...), t: t, machine: machine}
		r.connect()
		test(t, r)
	})
}

func (r *liveRig) connect(held ...string) {
	r.c = r.ConnectWith(r.t, r.machine, wire.Hello{Slots: 1, Live: 2, Unconfined: true, Held: held})
	synctest.Wait()
}

func (r *liveRig) disconnect() {
	r.c.Close()
	synctest.Wait()
}

// draft returns a job for the place that the host names. Only a start has a timeout.
func (r *liveRig) draft(name string, action job.Action) (job.Job, error) {
	need := job.Need{On: r.machine, Workspace: name, Action: action}
	place, err := r.Place(r.t.Context(), need, func(string) error { return nil })
	j := hostrig.NewJob(place.Place)
	j.Live = job.Live{Action: action, Start: place.Start}
	if action != job.ActionStart {
		j.Limits.TimeoutMS = 0
		j.Unconfined = place.Policy != nil && place.Policy.Unconfined
	}
	if action.HasStream() {
		j.Live.Key = "key"
	}
	if action == job.ActionForward {
		j.Live.Port = 80
	}
	return j, err
}

func (r *liveRig) submit(j job.Job) error {
	bundle, _, err := r.Jobs.Sign(j)
	check(r.t, err)
	return r.Submit(bundle, job.Submission{Wait: job.NoWait})
}

func (r *liveRig) try(name string, action job.Action, changes ...func(*job.Job)) (id string, _ error) {
	j, err := r.draft(name, action)
	if err != nil {
		return "", err
	}
	for _, change := range changes {
		change(&j)
	}
	return j.ID, r.submit(j)
}

func (r *liveRig) queue(name string, action job.Action, changes ...func(*job.Job)) string {
	r.t.Helper()
	id, err := r.try(name, action, changes...)
	check(r.t, err)
	return id
}

// take has the machine start the run, which must be the next on offer.
func (r *liveRig) take(id string) string {
	r.t.Helper()
	if synctest.Wait(); len(r.c.Offers) == 0 {
		r.t.Fatalf("nothing is on offer, and the run is %+v", r.Record(r.t, id))
	}
	if got := r.c.Start(r.t); got != id {
		r.t.Fatalf("the machine got %s, not %s", got, id)
	}
	return id
}

func (r *liveRig) begin(name string, action job.Action, changes ...func(*job.Job)) string {
	r.t.Helper()
	return r.take(r.queue(name, action, changes...))
}

func (r *liveRig) start(name string, changes ...func(*job.Job)) {
	r.t.Helper()
	r.c.Deliver(r.t, r.begin(name, job.ActionStart, changes...))
}

// stop stops a workspace in the background, since that waits for the machine.
func (r *liveRig) stop(name string) <-chan error {
	stopped := make(chan error, 1)
	go func() { stopped <- r.StopWorkspace(r.t.Context(), name) }()
	synctest.Wait()
	return stopped
}

func (r *liveRig) sayNoSandboxes() {
	check(r.t, r.c.Call(wire.New(wire.OpSandboxes, "", wire.Workspaces{})))
}

func (r *liveRig) workspace(name string) ledger.Workspace {
	synctest.Wait()
	all, err := r.Ledger.Workspaces()
	check(r.t, err)
	for _, w := range all {
		if w.Name == name {
			return w
		}
	}
	return ledger.Workspace{}
}

// wantListed checks which start of a workspace the machine is to keep. Zero means none.
func (r *liveRig) wantListed(name string, start int) {
	r.t.Helper()
	want := map[string]int{}
	if start > 0 {
		want[r.workspace(name).ID] = start
	}
	if got := r.c.Listed().Live; !maps.Equal(got, want) {
		r.t.Fatalf("the machine is to keep %v, not %v", got, want)
	}
}

func (r *liveRig) wantRun(id string, state job.State, says string) {
	r.t.Helper()
	synctest.Wait()
	if run := r.Record(r.t, id); run.State != state || !strings.Contains(run.Outcome.Error, says) {
		r.t.Fatalf("the run is %s (%s), not %s (%s)", run.State, run.Outcome.Error, state, says)
	}
}

func (r *liveRig) wantRefused(code refusal.Code, name string, action job.Action, changes ...func(*job.Job)) {
	r.t.Helper()
	_, err := r.try(name, action, changes...)
	wantCode(r.t, err, code)
}

func wantCode(t *testing.T, err error, code refusal.Code) {
	t.Helper()
	if !refusal.Is(err, code) {
		t.Fatalf("the error is %v, not %s", err, code)
	}
}

func withInternet(j *job.Job) { j.Network.Internet = true }
func unconfined(j *job.Job)   { j.Unconfined = true }

func TestStartingAgainKeepsTheStartAndItsPolicy(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("w")
		since := r.workspace("w").Live.Since
		time.Sleep(time.Second)
		r.start("W")
		r.wantRefused(refusal.OtherPolicy, "w", job.ActionStart, withInternet)
		r.wantRefused(refusal.OtherPolicy, "w", job.ActionStart, unconfined)
		check(t, r.Cancel(r.queue("w", job.ActionStart)))
		if r.wantListed("w", 1); !r.workspace("w").Live.Since.Equal(since) {
			t.Error("it counts as started anew")
		}
	})
}

func TestTwoStartsAtOnceShareOneSandbox(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		var starts [3]job.Job
		for i := range starts {
			starts[i], _ = r.draft("w", job.ActionStart)
		}
		withInternet(&starts[2])
		check(t, r.submit(starts[0]))
		check(t, r.submit(starts[1]))
		wantCode(t, r.submit(starts[2]), refusal.OtherPolicy)
		command := r.queue("w", job.ActionExec)

		<-r.c.Offers
		r.c.WantNoOffer(t)
		check(t, r.Cancel(starts[0].ID))
		r.take(starts[1].ID)
		r.c.WantNoOffer(t)
		r.c.Deliver(t, starts[1].ID)
		r.take(command)
		r.wantListed("w", 1)
	})
}

func TestStartThatDoesNotSucceedLeavesNothingLive(t *testing.T) {
	for name, end := range map[string]func(r *liveRig, id string){
		"refused": func(r *liveRig, _ string) {
			check(r.t, r.c.Call(wire.New(wire.OpRefuse, <-r.c.Offers, wire.Refusal{Reason: "no"})))
		},
		"cancelled": func(r *liveRig, _ string) { check(r.t, r.Cancel(<-r.c.Offers)) },
		"lost": func(r *liveRig, id string) {
			r.take(id)
			r.connect()
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
				start, command := r.queue("w", job.ActionStart), r.queue("w", job.ActionExec)
				end(r, start)
				r.wantRun(command, job.Refused, "is not live")
				r.wantListed("w", 0)
				r.start("w", withInternet)
				r.wantListed("w", 2)
			})
		})
	}
}

func TestJobRunsOnlyUnderTheStartThatItWasSignedFor(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("w")
		stale, err := r.draft("w", job.ActionExec)
		check(t, err)
		wantCode(t, r.submit(hostrig.NewJob(stale.Place)), refusal.StartedMeanwhile)
		r.sayNoSandboxes()
		check(t, <-r.stop("w"))
		wantCode(t, r.submit(stale), refusal.NotLive)
		r.start("w", withInternet)
		wantCode(t, r.submit(stale), refusal.StartedMeanwhile)
	})
}

func TestStopEndsTheRunsAndWaitsForTheMachine(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		wantCode(t, <-r.stop("w"), refusal.NoSuchWorkspace)
		r.wantRefused(refusal.NothingToEnter, "w", job.ActionExec)
		r.start("w")
		running, waiting := r.begin("w", job.ActionCell), r.queue("w", job.ActionCell)
		stopped := r.stop("w")
		r.wantListed("w", 0)
		r.wantRun(waiting, job.Refused, "is not live")
		r.wantRefused(refusal.NotLive, "w", job.ActionExec)
		r.c.Deliver(t, <-r.c.Cancels)
		if synctest.Wait(); len(stopped) > 0 || !r.Record(t, running).CancelAsked {
			t.Fatal("the stop did not wait for the sandbox to go, or did not cancel the cell")
		}
		r.sayNoSandboxes()
		check(t, <-stopped)
		check(t, <-r.stop("w"))
	})
}

func TestStopThatNoMachineConfirmsSaysSoAndHolds(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("silent")
		r.start("away")
		wantCode(t, <-r.stop("silent"), refusal.StopUnconfirmed)
		r.disconnect()
		wantCode(t, <-r.stop("away"), refusal.StopUnconfirmed)
		r.connect()
		r.wantListed("away", 0)
	})
}

func TestNextHostFinishesAStopMadeWithoutOne(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("w")
		running, waiting := r.begin("w", job.ActionCell), r.queue("w", job.ActionCell)
		r.disconnect()
		r.Close()
		_, err := r.Ledger.StopWorkspace("W")
		check(t, err)
		r.Start(t)
		r.connect(running)
		r.wantListed("w", 0)
		if r.wantRun(waiting, job.Refused, "is not live"); !r.Record(t, running).CancelAsked {
			t.Error("the running cell was not cancelled")
		}
	})
}

func TestLiveWorkspaceHoldsNoSlotAndThe65thCommandWaits(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		plain := r.take(r.Queue(t, ""))
		r.start("w")
		r.start("other")
		var first string
		for range job.MaxCommands {
			first = r.begin("w", job.ActionExec)
		}
		late := r.queue("w", job.ActionExec)
		r.c.WantNoOffer(t)
		r.begin("other", job.ActionExec)
		r.c.Deliver(t, plain)
		r.take(r.Queue(t, ""))
		r.Queue(t, "")
		r.c.WantNoOffer(t)
		r.c.Deliver(t, first)
		r.take(late)
	})
}

func TestCellsTakeTurnsBesideOtherCommands(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("w")
		first, second := r.begin("w", job.ActionCell), r.queue("w", job.ActionCell)
		r.queue("w", job.ActionCell)
		r.begin("w", job.ActionExec)
		r.c.Deliver(t, first)
		r.take(second)
		r.c.WantNoOffer(t)
	})
}

func TestStartWaitsForTheRunsThatCameBeforeIt(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		busy := r.take(r.Queue(t, ""))
		start, err := r.draft("w", job.ActionStart)
		check(t, err)
		earlier := r.QueueAt(t, start.Place, job.NoWait)
		check(t, r.submit(start))
		r.c.WantNoOffer(t)
		r.c.Deliver(t, busy)
		r.take(earlier)
		r.c.WantNoOffer(t)
		r.c.Deliver(t, earlier)
		r.take(start.ID)
	})
}

func TestMachineKeepsNoMoreLiveWorkspacesThanItsLimit(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("a")
		r.disconnect()
		second, third := r.queue("b", job.ActionStart), r.queue("c", job.ActionStart)
		r.connect()
		r.c.Deliver(t, r.take(second))
		r.wantRun(third, job.Refused, "limit of 2 live workspaces")
		r.wantRefused(refusal.TooManyLive, "c", job.ActionStart)
		r.wantRefused(refusal.TooManyLive, "new", job.ActionStart)
		r.start("a")
		check(t, r.RemoveWorkspace("a"))
		r.start("c")
	})
}

func TestEarlierRunnerIsOfferedNoLiveJob(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("w")
		r.disconnect()
		queued := []string{r.queue("w", job.ActionExec), r.queue("new", job.ActionStart)}
		r.c = r.Connect(t, "one")
		r.c.WantNoOffer(t)
		for _, id := range queued {
			r.wantRun(id, job.Refused, "of an earlier release")
		}
		r.wantRefused(refusal.RunnerTooOld, "w", job.ActionGet)
		r.wantRefused(refusal.RunnerTooOld, "other", job.ActionStart)
		r.take(r.Queue(t, ""))
	})
}

func TestWorkspaceInUseDoesNotExpire(t *testing.T) {
	short := func(o *scheduler.Options) { o.WorkspaceIdle = 10 * time.Second }
	for _, action := range []job.Action{job.ActionExec, job.ActionShell, job.ActionForward} {
		withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
			r.start("w")
			id := r.begin("w", action)
			r.pass(time.Hour)
			r.c.Deliver(t, id)
			r.pass(9 * time.Second)
			r.wantListed("w", 1)
			r.pass(2 * time.Second)
			r.wantListed("w", 0)
			r.wantRefused(refusal.WorkspaceDestroyed, "w", job.ActionExec)
		}, short)
	}
}

func TestScratchWorkspaceGoesWithItsShellOrWithoutOne(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		for _, name := range []string{"used", "forgotten"} {
			_, err := choose(t, r.Host, job.Need{Workspace: name, Action: job.ActionStart, Scratch: true})
			check(t, err)
			r.start(name)
		}
		shell := r.begin("used", job.ActionShell)
		r.pass(3 * time.Minute)
		r.wantListed("used", 1)
		if r.c.Deliver(t, shell); len(r.c.Listed().IDs) > 0 {
			t.Errorf("the machine is to keep %v", r.c.Listed().IDs)
		}
	})
}

// pass lets time go by, in which the machine stays in touch.
func (r *liveRig) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		time.Sleep(time.Second)
		check(r.t, r.c.Call(wire.New(wire.OpPing, "", nil)))
	}
}

func TestLongSilenceLosesTheRunButNotTheWorkspace(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("w")
		id := r.begin("w", job.ActionExec)
		r.disconnect()
		time.Sleep(time.Hour)
		r.wantRun(id, job.Lost, "was silent")
		r.connect(id)
		var resume wire.Resume
		check(t, r.c.Ask(wire.New(wire.OpAttach, id, wire.Start{Claim: "mine"}), &resume))
		r.pass(time.Hour)
		if r.wantListed("w", 1); resume.Cancel || resume.Done || len(r.c.Cancels) > 0 {
			t.Errorf("the command was told to stop: %+v", resume)
		}
		r.begin("w", job.ActionExec)
	})
}

func TestLocalServerStaysUntilItsLastSandboxIsGone(t *testing.T) {
	withLiveRig(t, job.LocalMachine, func(t *testing.T, r *liveRig) {
		r.start("w")
		serving, stop := context.WithCancel(t.Context())
		go func() {
			defer stop()
			r.StopWhenIdle(t.Context(), time.Minute)
		}()
		r.pass(time.Hour)
		stopped := r.stop("w")
		if serving.Err() != nil {
			t.Fatal("the server stopped while the sandbox was there")
		}
		r.sayNoSandboxes()
		check(t, <-stopped)
		r.pass(time.Minute + time.Second)
		if serving.Err() == nil {
			t.Error("the server stays for nothing")
		}
	})
}
