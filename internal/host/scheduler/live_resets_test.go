package scheduler_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/wire"
)

const drain = 30 * time.Second

func (r *liveRig) resetWhen(when job.Policy) {
	plan := ledger.DefaultPlan(r.machine)
	plan.Driver, plan.When, plan.Made = "command", when, time.Now()
	plan.Drain, plan.IdleAfter, plan.Timeout = drain, time.Minute, time.Hour
	r.SetPlan(r.t, plan)
}

func (r *liveRig) wantResetting(want bool) {
	r.t.Helper()
	synctest.Wait()
	if state := r.Connected()[r.machine]; (state == job.Resetting) != want {
		r.t.Fatalf("the machine is %s", state)
	}
}

func TestLiveWorkspaceIsOneUseOfItsMachine(t *testing.T) {
	for when, policy := range map[job.Policy]func(*job.Job){job.WhenEveryRun: withInternet, job.WhenDirty: unconfined} {
		withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
			r.resetWhen(when)
			r.start("w", policy)
			others := []string{r.Queue(t, "one"), r.queue("other", job.ActionStart)}
			commands := []string{r.begin("w", job.ActionExec), r.begin("w", job.ActionShell)}
			for _, id := range commands {
				r.c.Deliver(t, id)
			}
			r.c.WantNoOffer(t)
			r.wantResetting(false)
			if note := r.Note(t, others[1]).Note; !strings.Contains(note, "the workspace w has it") {
				t.Errorf("under %s the note is %q", when, note)
			}
			check(t, r.RemoveWorkspace("w"))
			r.wantResetting(true)
			r.connect()
			r.take(others[0])
		})
	}
}

func TestLiveWorkspacePutsOffAnIdleReset(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.resetWhen(job.WhenIdle)
		r.start("w")
		r.pass(time.Hour)
		r.wantListed("w", 1)
		err := r.Reset(t.Context(), "one", job.ResetOrder{}, func(job.ResetProgress) error { return nil })
		wantCode(t, err, refusal.ResetDestroysWorkspaces)
		r.wantResetting(false)
	})
}

func TestResetGivesRunsWithNoTimeoutOnlyItsDrain(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.resetWhen(job.WhenDirty)
		r.start("w")
		endless := []string{r.begin("w", job.ActionExec), r.begin("w", job.ActionShell), r.begin("w", job.ActionForward)}
		r.pass(10 * time.Minute)
		timed := r.begin("w", job.ActionExec, func(j *job.Job) { j.Limits.TimeoutMS = time.Hour.Milliseconds() })
		r.take(r.Queue(t, ""))
		r.connect(append(endless, timed)...) // The run that it has lost makes it dirty.
		late := r.queue("w", job.ActionExec)
		r.pass(drain - time.Second)
		r.wantRun(endless[0], job.Running, "")
		r.pass(2 * time.Second)
		for _, id := range endless {
			r.wantRun(id, job.Lost, "only as long as --drain")
		}
		r.wantRun(timed, job.Running, "")
		r.connect(timed)
		check(t, r.c.Call(wire.New(wire.OpAttach, timed, wire.Start{Claim: "mine"})))
		r.c.Deliver(t, timed)
		r.wantRun(late, job.Refused, "one was reset")
		r.connect()
		r.wantListed("w", 0)
	})
}

func TestBaselineWaitsForAnUnconfinedWorkspaceToStop(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("confined")
		r.start("w", unconfined)
		_, err := r.Ledger.Accept(ledger.DefaultPlan("one"), time.Now())
		if err == nil || !strings.Contains(err.Error(), "playpen stop w") {
			t.Fatalf("the error is %v", err)
		}
		r.sayNoSandboxes()
		check(t, <-r.stop("w"))
		r.Accept(t, "one")
		r.take(r.Queue(t, ""))
	})
}

func TestTakeoverBarsALiveWorkspaceUnlessItsMachineWasNamed(t *testing.T) {
	withLiveRig(t, "one", func(t *testing.T, r *liveRig) {
		r.start("named")
		start, err := r.draft("picked", job.ActionStart)
		check(t, err)
		bundle, _, err := r.Jobs.Sign(start)
		check(t, err)
		check(t, r.Submit(bundle, job.Submission{Wait: job.NoWait, Picked: true}))
		r.c.Deliver(t, r.take(start.ID))
		takeOver(t, r.Host, r.c, unconfinedOnOne)

		_, err = choose(t, r.Host, job.Need{Workspace: "named", Action: job.ActionExec})
		check(t, err)
		_, err = choose(t, r.Host, job.Need{Workspace: "picked", Action: job.ActionExec})
		wantCode(t, err, refusal.WorkspaceTakenOver)
	})
}
