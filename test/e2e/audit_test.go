//go:build linux && integration

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"playpen/internal/protocol/job"
)

// errandScript takes a token, a number of lines, and how long a stray child sleeps.
const errandScript = `#!/bin/sh -e
` + tellWitness + `$1/began
sleep "$3" &
i=0
while [ $i -lt "$2" ]; do echo "$1 out $i"; echo "$1 err $i" >&2; i=$((i+1)); sleep 0.03; done
head -c 150000 in
cat in in > twice
mkdir deep; echo "$1" > deep/token
` + tellWitness + `$1/ended
`

// An errand is one `playpen run`, and all that should come of it.
type errand struct {
	token, stray   string
	stdout, stderr string
	outputs        map[string]string
	client         *process
}

func (p *process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (r *round) send(number int) {
	r.victim = r.world.outposts[r.random.IntN(len(r.world.outposts))]
	for i := range 2 + r.random.IntN(2) {
		e := &errand{token: fmt.Sprintf("job-%d-%d", number, i), stray: aeon()}
		in, lines := fmt.Sprintf("%x", noise(byte(r.random.Uint32()), 1+r.random.IntN(200_000>>r.random.IntN(5)))),
			r.random.IntN(10)
		for n := range lines {
			e.stdout += fmt.Sprintln(e.token, "out", n)
			e.stderr += fmt.Sprintln(e.token, "err", n)
		}
		e.stdout += in[:min(len(in), 150_000)]
		e.outputs = map[string]string{"twice": in + in, "deep/token": e.token + "\n"}
		args := []string{"run", "--wait", "10m", "--out", filepath.Join(landingIn, e.token), "--file",
			r.write(fmt.Sprint("in", i), in) + ":in", "--allow", witnessAddress}
		if i == 0 {
			args = append(args, "--on", r.victim.name)
		}
		e.client = r.playpen(append(args, r.write(fmt.Sprint("errand", i), errandScript), e.token, strconv.Itoa(lines),
			e.stray)...)
		r.errands = append(r.errands, e)
	}
	r.clients = []*process{r.errands[0].client}
}

func (r *round) may(cost string) bool { return slices.Contains(r.costs, cost) }

// audit checks all that must hold after any fault, and returns how the runs ended.
func (r *round) audit() (states []string) {
	for _, e := range r.errands {
		e.client.wait()
	}
	type summary struct {
		ID      string
		State   job.State
		Command []string
	}
	var recent []summary
	eventually(r.t, "every run has ended", func() bool {
		recent = decode[[]summary](r.playpen("runs", "--json", "--limit", "8").exits(0))
		return !slices.ContainsFunc(recent, func(s summary) bool { return !s.State.Final() })
	})
	r.awaitNothingLeft(r.litter)
	for _, e := range r.errands {
		i := slices.IndexFunc(recent, func(s summary) bool { return slices.Contains(s.Command, e.token) })
		switch killed := r.may("unwatched") && e.client.wait() < 0; {
		case i >= 0:
			states = append(states, r.auditRun(e, recent[i].ID, killed))
		case r.world.witnessed(e.token, "began") > 0 || e.client.stdout.String() != "":
			r.t.Errorf("%s ran, and is not in the ledger", e.token)
		case !killed && (!r.may("unsent") || e.client.wait() != job.ExitPlaypen):
			r.t.Errorf("%s was not accepted, and exit status is %d", e.token, e.client.wait())
		default:
			states = append(states, "not accepted")
		}
		check(r.t, os.RemoveAll(r.path(filepath.Join(landingIn, e.token))))
	}
	if r.world.host.ended() || r.world.outposts[0].runner.ended() || r.world.outposts[1].runner.ended() {
		r.t.Error("the host or a runner has ended by itself")
	}
	return states
}

// awaitNothingLeft waits until both machines are idle, and litter finds nothing.
func (r *round) awaitNothingLeft(litter func() []string) {
	eventually(r.t, "both machines are idle", func() bool {
		return strings.Count(r.playpen("machines", "--json").line(), `"idle"`) == len(r.world.outposts)
	})
	since := time.Now()
	within(r.t, 2*waitLimit, "nothing is left behind", func() bool {
		left := litter()
		if len(left) > 0 && time.Since(since) > waitLimit {
			r.t.Fatalf("left behind: %q", left)
		}
		return len(left) == 0
	})
}

func (r *round) auditRun(e *errand, id string, killed bool) (state string) {
	t, got := r.t, r.show(id)
	whole := got.State == "succeeded"
	if !whole && !r.may(got.State) || got.Truncated && !r.may("truncated") {
		t.Errorf("%s is %s (truncated: %t): %s", e.token, got.State, got.Truncated, got.Error)
	}
	began := r.world.witnessed(e.token, "began")
	if began > 1 || began == 0 && whole || began == 1 && got.Machine == "" {
		t.Errorf("%s is %s, and was executed %d times", e.token, got.State, began)
	}
	if got.Machine == "" {
		return got.State
	}
	r.playpen("verify", id).exits(0)

	same := func(what, have, want string, whole bool) {
		if have != want && (whole || !strings.HasPrefix(want, have)) {
			t.Errorf("%s is %s, and %s has %d bytes that are not the %d written: %.200q", e.token, got.State, what, len(have),
				len(want), have)
		}
	}
	stored := r.playpen("logs", id)
	stored.wait()
	same("the stored stdout", stored.stdout.String(), e.stdout, whole && !got.Truncated)
	same("the live stdout", e.client.stdout.String(), stored.stdout.String(), !killed && got.State != "lost")
	if whole && !got.Truncated { // Otherwise the shell may have had something to say.
		same("the stored stderr", withoutNotices(got.Stderr), e.stderr, true)
		same("the live stderr", withoutNotices(e.client.stderr.String()), e.stderr, !killed)
	}

	out, status := filepath.Join(landingIn, e.token), e.client.wait()
	if killed || r.may("unlanded") && status == job.ExitPlaypen && whole {
		if whole {
			r.playpen("get", id, out).exits(0)
		}
	} else if status != got.ExitCode && (!r.may("unlanded") || status != job.ExitPlaypen) {
		t.Errorf("%s is %s with status %d, and playpen run gave %d", e.token, got.State, got.ExitCode, status)
	} else if status != got.ExitCode {
		return got.State
	}
	for name, want := range e.outputs {
		if whole {
			same(name, r.read(filepath.Join(out, name)), want, true)
		}
	}
	return got.State
}

// withoutNotices leaves out Playpen's own lines, such as the one on the stray child.
func withoutNotices(stderr string) (rest string) {
	for line := range strings.Lines(stderr) {
		if !strings.HasPrefix(line, "playpen: ") {
			rest += line
		}
	}
	return rest
}

// litter lists the processes and the temporary files that are still there.
func (r *round) litter() (left []string) {
	for _, e := range r.errands {
		if running(e.stray) {
			left = append(left, "a process of "+e.token)
		}
	}
	transient := []string{r.home.Spool()}
	for _, o := range r.world.outposts {
		transient = append(transient, filepath.Join(string(o.home), "jobs"))
	}
	_ = filepath.WalkDir(r.dir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasPrefix(filepath.Base(path), ".draft-") || slices.Contains(transient, filepath.Dir(path)) {
			left = append(left, path)
		}
		return nil
	})
	return left
}

// explain shows, if the round has failed, how the logs of the host and the runners end.
func (r *round) explain(chosen []int) {
	if !r.t.Failed() {
		return
	}
	for _, i := range chosen {
		r.t.Logf("fault: %s; the machine is %s", faults[i].name, r.victim.name)
	}
	for _, p := range []*process{r.world.host, r.world.outposts[0].runner, r.world.outposts[1].runner} {
		p.signal(syscall.SIGCONT)
		log := p.stderr.String()
		r.t.Logf("%s:\n%s", p, log[max(0, len(log)-2000):])
	}
}
