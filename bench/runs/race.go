//go:build linux

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A racer is one way to do a piece of work.
type racer struct {
	name string
	// before and after are not timed. After checks that the work was done.
	before, do, after func()
	// fills is about how many bytes of the page cache the work fills, if that is a lot.
	fills int64
}

// touchMemory uses twice that much memory, up to half of all, and frees it. A hypervisor may have taken its guest's
// free memory away, and getting that back can take longer than the work, by an amount that varies.
func touchMemory(size int64) {
	var system unix.Sysinfo_t
	check(unix.Sysinfo(&system))
	most := int64(system.Totalram) * int64(system.Unit) / 2
	// A mapping would count towards our peak memory, which the programs that we start inherit.
	file := os.NewFile(uintptr(must(unix.MemfdCreate("touched", unix.MFD_CLOEXEC))), "touched")
	defer file.Close()
	for left := min(2*size, most); left > 0; left -= int64(len(zeros)) {
		must(file.Write(zeros[:]))
	}
}

var zeros [1 << 20]byte

// race returns the median time of each racer. They take turns in a shuffled order,
// each after the one before has cleared up and a pause, and a first round is not counted.
func race(rounds int, pause time.Duration, racers ...racer) []time.Duration {
	times := make([][]time.Duration, len(racers))
	order := rand.New(rand.NewPCG(1, 1))
	for range 1 + rounds {
		for _, i := range order.Perm(len(racers)) {
			if racers[i].before != nil {
				racers[i].before()
			}
			await("the runner has cleared up", hasClearedUp)
			syscall.Sync()
			time.Sleep(pause)
			touchMemory(racers[i].fills)
			began := time.Now()
			racers[i].do()
			times[i] = append(times[i], time.Since(began))
			if racers[i].after != nil {
				racers[i].after()
			}
		}
	}
	medians := make([]time.Duration, len(racers))
	for i, all := range times {
		medians[i] = slices.Sorted(slices.Values(all[1:]))[rounds/2]
	}
	return medians
}

// hasClearedUp reports whether the runner has no scratch folders but those of its live workspaces.
func hasClearedUp() bool {
	return len(must(os.ReadDir("machine/jobs"))) <= len(must(filepath.Glob("machine/workspaces/*/live")))
}

// compare races Playpen against its peers, and prints a line for each.
func compare(work string, rounds int, pause time.Duration, playpen racer, peers ...racer) {
	medians := race(rounds, pause, append(peers, playpen)...)
	for i, peer := range peers {
		printRow(work, medians[len(peers)], peer.name, medians[i])
		work = ""
	}
}

// printRow prints a line of the table. Without work, it adds a peer to the line before.
func printRow(work string, ours time.Duration, peer string, theirs time.Duration) {
	shown := show(ours)
	if work == "" {
		shown = ""
	}
	fmt.Printf("| %s | %s | %s | %s | %.2f |\n", work, shown, peer, show(theirs), float64(ours)/float64(theirs))
}

func show(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.1f ms", 1000*d.Seconds())
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}
