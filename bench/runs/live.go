//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"time"
)

// startLive starts a workspace, and returns the function that removes it.
func (b *bench) startLive(name string) (remove func()) {
	b.do("playpen", "start", name)
	return func() { b.do("playpen", "workspaces", "remove", name) }
}

func (b *bench) command() {
	defer b.startLive("chat")()
	compare("`playpen exec NAME true`", 20*b.rounds, quickRest,
		racer{do: func() { b.do("playpen", "exec", "chat", "true") }},
		racer{name: "`ssh true` on a shared connection", do: func() { b.ssh("ssh", "shared", "true") }})
	alone := race(20*b.rounds, quickRest, racer{do: func() { b.do("playpen", "--version") }})
	b.note("`playpen --version`, which only starts the program, takes %s.", show(alone[0]))
}

// idleWorkspaces measures what each of several adds to a new runner.
func (b *bench) idleWorkspaces() {
	const count, watch = 8, 10 * time.Second
	b.startRunner()
	runner := b.runner.Process.Pid
	alone, _ := usage(runner)
	each := func(do func(name string)) (kibibytes int64) {
		for i := range count {
			do(fmt.Sprint("idle-", i))
		}
		time.Sleep(2 * time.Second)
		memory, _ := usage(runner)
		return (memory - alone) / count
	}
	bare := each(func(name string) {
		b.do("playpen", "start", name)
		b.do("playpen", "exec", name, "true")
	})
	withPython := each(func(name string) { b.do("playpen", "cell", "-c", "1", name) })
	_, before := usage(runner)
	time.Sleep(watch)
	_, after := usage(runner)
	b.note("An idle live workspace: %.1f MiB, or %.1f MiB with its interpreter, and %.3f%% of a processor.",
		float64(bare)/1024, float64(withPython)/1024, 100*float64(after-before)/float64(watch)/count)
	each(func(name string) { b.do("playpen", "workspaces", "remove", name) })
}

// manyCommands fails if the host or the runner holds more after all the commands than after the first tenth.
func (b *bench) manyCommands() {
	defer b.startLive("chat")()
	type held struct{ kibibytes, descriptors int64 }
	after := func(commands int) (sides [2]held) {
		for i := range commands {
			if i%10 == 0 {
				b.do("playpen", "cell", "-c", "print(1); 2", "chat")
			} else {
				b.do("playpen", "exec", "chat", "sh", "-c", "echo 1; echo 2 >&2")
			}
		}
		time.Sleep(3 * time.Second)
		for i, side := range []*exec.Cmd{b.server, b.runner} {
			sides[i].kibibytes, _ = usage(side.Process.Pid)
			sides[i].descriptors = int64(len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", side.Process.Pid)))))
		}
		return sides
	}
	early, late := after(b.commands/10), after(b.commands-b.commands/10)
	for i, side := range []string{"`playpen-serve`", "the runner with the workspace"} {
		b.note("After %d and after %d commands in one workspace, %s holds %d and %d MiB, and %d and %d descriptors.",
			b.commands/10, b.commands, side, early[i].kibibytes>>10, late[i].kibibytes>>10,
			early[i].descriptors, late[i].descriptors)
		if late[i].descriptors > early[i].descriptors+4 || late[i].kibibytes > early[i].kibibytes+(8<<10) {
			check(fmt.Errorf("%s has grown from %+v to %+v", side, early[i], late[i]))
		}
	}
}
