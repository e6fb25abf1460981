//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
)

// A box is a live workspace.
type box struct {
	*rig
	name string
}

// startBox starts a workspace that is removed when the test ends.
func (r *rig) startBox(flags ...string) box {
	r.t.Helper()
	b := box{r, "box-" + job.NewID()[:6]}
	r.playpen(append([]string{"start", b.name}, flags...)...).exits(0)
	r.t.Cleanup(func() { r.playpen("workspaces", "remove", b.name).wait() })
	return b
}

// do starts `playpen exec` with those flags on a line for sh.
func (b box) do(line string, flags ...string) *process {
	b.t.Helper()
	return b.playpen(append(append([]string{"exec"}, flags...), b.name, "sh", "-c", line)...)
}

// A commandResult is the JSON of `exec`.
type commandResult struct {
	limitsResult
	Restarted bool
	Notes     []string
}

// result runs a line that must succeed, and returns its JSON.
func (b box) result(line string, flags ...string) commandResult {
	b.t.Helper()
	return decode[commandResult](b.do(line, append(flags, "--json")...).exits(0))
}

// sleeper returns a command that sleeps under a command line which no other process has.
func sleeper() (command, marker string) {
	seconds := fmt.Sprint(1_000_000+scripts.Add(1), ".", os.Getpid())
	return "sleep " + seconds, "sleep\x00" + seconds
}

// commandCases hold wherever a workspace is live, confined or not. Each gets a workspace of its own.
var commandCases = map[string]func(*testing.T, box){
	"a server that keeps its streams lives on": func(_ *testing.T, b box) {
		b.do(`(until [ -e go ]; do sleep 0.01; done; head -c 1000000 /dev/zero && echo later >&2 && : >done) &
			echo started`).exits(0).prints("started\n")
		b.do(`: >go; until [ -e done ]; do sleep 0.01; done`).exits(0).prints("")
	},
	"a timeout kills the command's descendants alone": func(t *testing.T, b box) {
		earlier, earlierMark := sleeper()
		own, ownMark := sleeper()
		b.do(earlier + " &").exits(0)
		b.do(fmt.Sprintf("(setsid %s &); setsid %[1]s & %[1]s", own), "--timeout", "1").exits(124)
		if running(ownMark) || !running(earlierMark) || b.result("true").Restarted {
			t.Errorf("its own are running: %t; the earlier one is: %t", running(ownMark), running(earlierMark))
		}
	},
	"a detached command is followed and cancelled": func(t *testing.T, b box) {
		command, mark := sleeper()
		id := b.do("echo ready; setsid "+command+" & wait", "--detach").line()
		logs := b.playpen("logs", "-f", id).shows("ready\n")
		b.playpen("workspaces").exits(0).shows(id)
		b.do("echo beside").exits(0).prints("beside\n")
		b.playpen("cancel", id).exits(0)
		if logs.exits(0); running(mark) || b.result("true").Restarted {
			t.Error("it lives on, or its end counts as a loss")
		}
	},
	"stop ends all processes and keeps the files": func(t *testing.T, b box) {
		command, mark := sleeper()
		b.do("echo kept >file; setsid " + command + " &").exits(0)
		b.playpen("stop", b.name).exits(0)
		if running(mark) {
			t.Error("a process is left")
		}
		b.do("true").exits(125).says("playpen start")
		b.playpen("cp", b.name+":file", "-").exits(0).prints("kept\n")
	},
	"a script that was saved on Windows is named as such": func(_ *testing.T, b box) {
		b.do(`printf '#!/bin/sh\r\n' >crlf; printf '\357\273\277#!/bin/sh\n' >bom; chmod +x crlf bom`).exits(0)
		b.playpen("exec", b.name, "./crlf").exits(127).says("is there", "LF line ends")
		b.playpen("exec", b.name, "./bom").exits(126).says("byte-order mark")
	},
	"a folder that was closed before fails no later command": func(_ *testing.T, b box) {
		b.do("mkdir closed; chmod 0 closed").exits(0)
		b.do("true", "--collect", "*").exits(0)
	},
	"each command starts afresh": func(_ *testing.T, b box) {
		work := b.do("mkdir sub; pwd; cd sub; export A=1").line()
		b.do("pwd; echo $A").exits(0).prints(work + "\n\n")
		b.do("pwd; echo $A", "--cwd", "sub", "--env", "A=2").exits(0).prints(work + "/sub\n2\n")
		b.do("true", "--cwd", "absent").exits(125).says("absent", "--cwd")
	},
	"words reach the command as they are": func(_ *testing.T, b box) {
		b.playpen("exec", b.name, "echo", "$HOME", "--json", "a;b").exits(0).prints("$HOME --json a;b\n")
		b.playpen("exec", b.name, "--", "echo", "x").exits(0).prints("x\n")
		b.playpen("exec", b.name, "ls -l").exits(127).says("bash -c")
		b.playpen("exec", b.name, "/absent/ls").exits(127).says("/absent/ls was not found")
		b.playpen("exec", b.name, "--json", "true").exits(125).says("must come before")
		b.do("cat; echo two >&2; exit 7", "--merge", "--stdin", b.write("in", "one\n")).exits(7).prints("one\ntwo\n")
	},
	"files come back only when asked for": func(t *testing.T, b box) {
		if got := b.result("echo 1 >a.txt; mkdir d; echo 1 >d/b.txt"); len(got.Outputs) > 0 {
			t.Errorf("%v came back", got.paths())
		}
		got := b.result("echo 2 >a.txt; echo 2 >c.log; mv d e", "--collect", "*.txt")
		if fmt.Sprint(got.paths()) != "[a.txt e/b.txt]" || b.read(got.OutDir+"/a.txt") != "2\n" {
			t.Errorf("%v came back", got.paths())
		}
		b.playpen("verify", got.ID).exits(0)
		b.result("true")
		if b.read("playpen-out/last/a.txt") != "2\n" {
			t.Error("a command that brings nothing back took the last outputs away")
		}
	},
	"output that passes through tee is whole": func(t *testing.T, b box) {
		for range 5 {
			got := b.result("mkfifo pipe; cat <pipe | cat & exec >pipe; rm pipe; seq 20000")
			if !strings.HasSuffix(got.Stdout, "\n20000\n") {
				t.Fatalf("it ends with %q", got.Stdout[max(0, len(got.Stdout)-20):])
			}
		}
	},
	"run goes into the same sandbox": func(t *testing.T, b box) {
		b.write("project/main.sh", `kill -0 $(cat pid) && cat input >copy; [ input -nt made ] && echo newer; : >made`)
		b.do("sleep 600 & echo $! >pid; : >made").exits(0)
		for _, step := range []struct{ input, says string }{{"1", "newer\n"}, {"2", "newer\n"}, {"2", ""}} {
			b.write("project/input", step.input)
			got := decode[report](b.playpen("run", "--workspace", b.name, "--json", "--lang", "sh", "project").exits(0))
			if got.Stdout != step.says || fmt.Sprint(got.paths()) != "[copy made]" {
				t.Errorf("with the input %s: %+v", step.input, got)
			}
		}
	},
}

// confinedCases need a sandbox.
var confinedCases = map[string]func(*testing.T, box){
	"kill -9 -1 is told to the next command alone": func(t *testing.T, b box) {
		other := b.startBox()
		command, mark := sleeper()
		other.do(command + " &").exits(0)
		b.do("echo kept >/tmp/file; sleep 600 &").exits(0)
		b.do("kill -9 -1").wait()
		next := b.result("cat /tmp/file")
		if !next.Restarted || !strings.Contains(fmt.Sprint(next.Notes), "killed") || next.Stdout != "kept\n" {
			t.Errorf("the next command got %+v", next)
		}
		if b.result("true").Restarted || other.result("true").Restarted || !running(mark) {
			t.Error("it was told twice, or another workspace was touched")
		}
	},
	"a command that kills its own children has lost nothing": func(t *testing.T, b box) {
		b.do("(sleep 600 & echo $! >pid); kill -9 $(cat pid)").exits(0)
		if got := b.result("true"); got.Restarted {
			t.Errorf("the next command is told %v", got.Notes)
		}
	},
	"each command hears of its own denials": func(t *testing.T, b box) {
		for range 2 {
			got := b.result("getent hosts example.test; true")
			if len(got.Denied) != 1 || !strings.Contains(got.Stderr, "--allow example.test") {
				t.Errorf("%+v", got)
			}
		}
		if got := b.result("true"); len(got.Denied) > 0 {
			t.Errorf("a later command is told %v", got.Denied)
		}
	},
}

func runInBoxes(t *testing.T, r *rig, cases map[string]func(*testing.T, box)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) { test(t, r.in(t).startBox()) })
	}
}

// runLiveHogs passes each limit in a workspace, once alone and once beside another process.
func runLiveHogs(t *testing.T, r *rig) {
	for name, hog := range hogs {
		t.Run(name, func(t *testing.T) {
			b := r.in(t).startBox(hog.flag, hog.limit)
			for _, others := range []bool{false, true} {
				if others {
					b.do("sleep 600 &").exits(0)
				}
				got := decode[commandResult](b.do(hog.script, "--json").exits(137))
				if got.State != hog.state || !strings.Contains(got.Error, hog.says) {
					t.Errorf("%+v", got)
				}
				if next := b.result("rm -rf /tmp/* ~/f f"); next.Restarted != others {
					t.Errorf("with others %t, the next command got %+v", others, next)
				}
			}
		})
	}
}

func TestCommandsInALiveWorkspace(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	runInBoxes(t, r, commandCases)
	runInBoxes(t, r, confinedCases)
}

func TestLimitsOfALiveWorkspace(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	runLiveHogs(t, r)

	retrying := r.startBox("--disk", "1M")
	for i := range 8 {
		retrying.do(fmt.Sprint("head -c 900000 /dev/zero >f", i)).wait()
	}
	retrying.do("test $(cat f* | wc -c) -lt 4000000 && rm f*").exits(0)
	retrying.do("head -c 900000 /dev/zero >f").exits(0)

	b := r.startBox("--disk", "1M", "--env", "A=start", "--env", "B=start")
	b.do("echo $A $B", "--env", "B=own").exits(0).prints("start own\n")
	b.playpen("cp", r.write("large", strings.Repeat("x", 2<<20)), b.name+":").exits(1).says("--disk")
	// A process that no command waits for is held to the limits too.
	command, mark := sleeper()
	b.do("(until [ -e go ]; do sleep 0.01; done; for f in a b c; do head -c 900000 /dev/zero >$f; done) & " +
		command + " &").exits(0)
	b.playpen("cp", r.write("go", ""), b.name+":").wait()
	eventually(t, "the workspace's processes are killed", func() bool { return !running(mark) })
	b.do("rm a b").exits(0).says("out of disk", "processes were lost")
}
