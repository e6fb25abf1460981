//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	script = "print('hello')\nopen('out.txt', 'w').write('done')\n"
	// quickRest lets a quick command's leftovers end before the next is timed.
	quickRest = 50 * time.Millisecond
)

// edit gives the script content that no cache has, as an agent's next attempt would.
func edit(name string) {
	write(name, fmt.Sprintf("%s# %d\n", script, time.Now().UnixNano()))
}

// scripted returns a racer that must print the script's line and leave its file in dir.
func scripted(name, dir string, do func() string) racer {
	var printed string
	return racer{name: name, do: func() { printed = do() },
		before: func() {
			emptied("far", "near", "playpen-out")()
			edit("script.py")
			edit("far/script.py")
		},
		after: func() {
			if printed != "hello\n" || !exists(dir+"/out.txt") {
				check(fmt.Errorf("%s printed %q, or left no file", name, printed))
			}
			_ = os.Remove("out.txt")
		},
	}
}

func (b *bench) runScript() racer {
	return scripted("", "playpen-out/last", func() string { return b.do("playpen", "run", "script.py") })
}

func (b *bench) script() {
	far, podman := b.path("far"), b.podman()
	trio := func(host string) func() string {
		return func() string {
			b.ssh("scp", "script.py", host+":"+far)
			defer b.ssh("scp", host+":"+far+"/out.txt", "near")
			return b.ssh("ssh", host, "cd "+far+" && python3 script.py")
		}
	}
	compare("A Python script that prints and writes a file", 10*b.rounds, quickRest, b.runScript(),
		scripted("`scp`, `ssh`, `scp` on a shared connection", "near", trio("shared")),
		scripted("The same on new connections", "near", trio("fresh")),
		scripted("`podman run --rm`", "far", func() string {
			return b.do("podman", append(podman, "python3", "script.py")...)
		}),
		scripted("`bwrap`", "far", func() string {
			return b.do("bwrap", "--unshare-all", "--ro-bind", "/", "/", "--bind", far, far, "--chdir", far, "--dev", "/dev",
				"--proc", "/proc", "python3", "script.py")
		}),
		scripted("Bare `python3`", ".", func() string { return b.do("python3", "script.py") }),
	)
	pids := 100 // Another limit each time, so that no prebuilt sandbox fits.
	cold := race(10*b.rounds, quickRest, scripted("", "playpen-out/last", func() string {
		pids++
		return b.do("playpen", "run", "--pids", fmt.Sprint(pids), "script.py")
	}))
	b.note("With no prebuilt sandbox that fits, the script takes %s.", show(cold[0]))
}

func (b *bench) delayedScript() {
	relay, done := b.throughRelay()
	defer done()
	relay.countTrips("That script", 4*b.rounds, b.runScript())
}

// idle measures a new runner after one job, together with the sandbox that it keeps ready.
func (b *bench) idle() {
	const watch = 20 * time.Second
	b.startRunner()
	race(1, 0, b.runScript())
	time.Sleep(time.Second)
	_, before := usage(b.runner.Process.Pid)
	time.Sleep(watch)
	memory, after := usage(b.runner.Process.Pid)
	b.note("An idle runner: %d MiB, and %.3f%% of a processor.", memory>>10, 100*float64(after-before)/float64(watch))
}

// usage returns the KiB and the processor time of a process and its children. Pages that they share count once.
func usage(pid int) (memory int64, cpu time.Duration) {
	memory = field(fmt.Sprintf("/proc/%d/smaps_rollup", pid), "Pss:")
	for _, thread := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))) {
		var ran time.Duration
		stat, _ := os.ReadFile(thread + "/schedstat")
		_, _ = fmt.Sscan(string(stat), &ran)
		cpu += ran
	}
	for _, status := range must(filepath.Glob("/proc/[0-9]*/status")) {
		var child int
		_, _ = fmt.Sscan(strings.Split(status, "/")[2], &child)
		if field(status, "PPid:") == int64(pid) {
			more, ran := usage(child)
			memory, cpu = memory+more, cpu+ran
		}
	}
	return memory, cpu
}
