//go:build linux && integration

package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var (
	chaosFaults = flag.Int("faults", 2*len(faults), "how many faults TestChaos causes")
	chaosSeed   = flag.Uint64("seed", 1, "what TestChaos draws its jobs, faults and moments from")
)

// A fault strikes, and returns what ends it.
type fault struct {
	name   string
	strike func(*round) (repair func())
	// costs lists the states, other than the job's own, in which it may leave a run.
	costs string
}

// Of two faults at once the earlier here is repaired first, as no program starts on a full disk.
var faults = []fault{
	{"host's disk fills", func(r *round) func() { return r.fill(string(r.home)) }, "unsent"},
	{"machine's disk fills", func(r *round) func() {
		return r.fill(string(r.victim.home))
	}, "refused out_of_disk failed truncated"},
	{"client's disk fills", func(r *round) func() { return r.fill(r.path(landingIn)) }, "unlanded"},
	{"link goes down", (*round).unplug, ""},
	{"connections are reset", func(r *round) func() { r.hangUp(); return func() {} }, ""},
	{"machine drops its connections unseen", func(r *round) func() { defer r.hangUp(); return r.unplug() }, ""},
	{"machine sleeps", func(r *round) func() { return freeze(r.victim.runner) }, ""},
	{"host sleeps", func(r *round) func() { return freeze(r.world.host) }, ""},
	{"host is killed", func(r *round) func() { return r.endHost(syscall.SIGKILL) }, "unsent"},
	{"host is stopped", func(r *round) func() { return r.endHost(syscall.SIGTERM) }, "unsent"},
	{"runner is killed", func(r *round) func() { return r.endRunner(syscall.SIGKILL) }, "lost"},
	{"runner is stopped", func(r *round) func() { return r.endRunner(syscall.SIGTERM) }, "lost"},
	{"client is killed", (*round).killClients, "unwatched"},
}

// A round is a few runs, the faults that strike them, and the checks afterwards.
type round struct {
	*rig
	world   *world
	random  *rand.Rand
	errands []*errand
	// clients are the commands that a fault may kill.
	clients []*process
	// victim is the machine of the first errand.
	victim *outpost
	costs  []string
}

func (r *round) fill(dir string) func() {
	fill(r.t, dir, []int64{0, 0, 8 << 10, 100 << 10}[r.random.IntN(4)])
	return func() { check(r.t, resize(dir, roomy)) }
}

func (r *round) unplug() func() {
	check(r.t, shell("ip link set down "+r.victim.link))
	return func() { check(r.t, shell("ip link set up "+r.victim.link)) }
}

func (r *round) killClients() func() {
	for _, p := range r.clients {
		p.kill()
	}
	return func() {}
}

func (r *round) hangUp() {
	r.world.at(r.t, r.victim, func() { check(r.t, shell("ss --kill --tcp dst "+r.victim.hostAtEnd)) })
}

func freeze(p *process) func() {
	p.signal(syscall.SIGSTOP)
	return func() { p.signal(syscall.SIGCONT) }
}

// end signals a program, and returns what starts it again if no other fault has.
func (r *round) end(p **process, s syscall.Signal, start func()) func() {
	old := *p
	old.signal(s)
	return func() {
		if old.t = r.t; *p == old {
			old.wait()
			start()
		}
	}
}

func (r *round) endHost(s syscall.Signal) func() {
	return r.end(&r.world.host, s, func() { r.world.startHost(r.t) })
}

func (r *round) endRunner(s syscall.Signal) func() {
	return r.end(&r.victim.runner, s, func() { r.world.startRunner(r.t, r.victim) })
}

// pause waits for up to most, and as often for about a hundredth of that as for about a tenth.
func (r *round) pause(most time.Duration) { time.Sleep(r.upTo(most >> r.random.IntN(7))) }

func (r *round) upTo(most time.Duration) time.Duration {
	return time.Duration(r.random.Int64N(int64(most)))
}

// play lets the faults strike at some moment of the first errand's life.
func (r *round) play(chosen []int) {
	first := r.errands[0]
	if stage := []string{"", "began", "ended"}[r.random.IntN(3)]; stage != "" {
		for deadline := time.Now().Add(waitLimit); r.world.witnessed(first.token, stage) == 0 &&
			!first.client.ended(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				r.t.Fatalf("the job never %s", stage)
			}
		}
		r.pause(200 * time.Millisecond)
	} else {
		time.Sleep(r.upTo(300 * time.Millisecond >> r.random.IntN(3)))
	}
	repairs := map[int]func(){}
	for _, i := range chosen {
		repairs[i] = faults[i].strike(r)
		r.costs = append(r.costs, strings.Fields(faults[i].costs)...)
		time.Sleep(r.upTo(700 * time.Millisecond))
	}
	if r.world.hasty {
		r.costs = append(r.costs, "lost")
		time.Sleep(time.Duration(r.random.IntN(2)) * 2500 * time.Millisecond)
	}
	for _, i := range slices.Sorted(maps.Keys(repairs)) {
		repairs[i]()
	}
}

// planRounds returns the faults of each round: every kind in turn, and now and then a second.
func planRounds() (rounds [][]int) {
	random := rand.New(rand.NewPCG(*chaosSeed, 0))
	var deck []int
	for left := *chaosFaults; left > 0; deck = deck[1:] {
		if len(deck) == 0 {
			deck = random.Perm(len(faults))
		}
		chosen := []int{deck[0]}
		if second := random.IntN(4 * len(faults)); second < len(faults) && second != deck[0] && left > 1 {
			chosen = append(chosen, second)
		}
		rounds, left = append(rounds, chosen), left-len(chosen)
	}
	return rounds
}

func TestChaos(t *testing.T) {
	t.Parallel()
	rounds := planRounds()
	worlds := min(max(len(rounds)/10, 4), 12) // A round is mostly waiting.
	var wg sync.WaitGroup
	var tally tally
	for n := range worlds {
		wg.Go(func() {
			t.Run(fmt.Sprint("world ", n), func(t *testing.T) {
				w := newWorld(t, n%4 == 3)
				for i := n; i < len(rounds) && !t.Failed(); i += worlds {
					t.Run(fmt.Sprint(i, " ", faults[rounds[i][0]].name), func(t *testing.T) {
						r := &round{rig: w.visit(t), world: w, random: rand.New(rand.NewPCG(*chaosSeed, uint64(i+1)))}
						defer r.explain(rounds[i])
						r.send(i)
						r.play(rounds[i])
						tally.add(len(rounds[i]), r.audit())
					})
				}
			})
		})
	}
	wg.Wait()
	t.Logf("seed %d: %d faults; runs: %v", *chaosSeed, tally.faults, tally.runs)
}

type tally struct {
	mu     sync.Mutex
	faults int
	runs   map[string]int
}

func (t *tally) add(faults int, states []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.faults += faults; t.runs == nil {
		t.runs = map[string]int{}
	}
	for _, state := range states {
		t.runs[state]++
	}
}
