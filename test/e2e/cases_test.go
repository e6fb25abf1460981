//go:build linux

package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// aeon returns a number of seconds to sleep for ever, by which the process can be found.
func aeon() string { return strconv.Itoa(1e8 + rand.IntN(1e8)) }

// cases are scripts of the kinds that break code runners. They share one machine,
// so each also shows that the one before left it usable.
var cases = map[string]func(*testing.T, *rig){
	"a timeout kills a detached child": func(t *testing.T, r *rig) {
		n := aeon()
		r.sh("setsid sleep "+n+" & echo up; sleep "+n, "--timeout", "1").exits(124).prints("up\n").says("timed out after 1s")
		if running(n) {
			t.Error("a process survived")
		}
	},
	"a background child does not hold the run": func(t *testing.T, r *rig) {
		n := aeon()
		r.sh("sleep " + n + " & echo ok").exits(0).prints("ok\n")
		if running(n) {
			t.Error("the child survived")
		}
	},
	"a timeout keeps output and files": func(t *testing.T, r *rig) {
		got := decode[report](r.sh("echo early; echo 1 > part; sleep 300", "--timeout", "1s", "--json").exits(124))
		if got.State != "timed_out" || got.ExitCode != 124 || got.Stdout != "early\n" ||
			r.read(filepath.Join(got.OutDir, "part")) != "1\n" {
			t.Errorf("%+v", got)
		}
	},
	"a million lines all arrive": func(_ *testing.T, r *rig) {
		var want strings.Builder
		for i := range 1_000_000 {
			fmt.Fprintln(&want, i+1)
		}
		r.sh("seq 1000000").exits(0).prints(want.String())
		r.playpen("logs", "last").exits(0).prints(want.String())
	},
	"endless output is cut in the middle": func(t *testing.T, r *rig) {
		p := r.sh("echo head; yes | head -c 200000000; echo tail").exits(125).says("log was cut")
		out := p.stdout.String()
		if len(out) > 64<<20 || !strings.HasPrefix(out, "head\ny\n") || !strings.HasSuffix(out, "y\ntail\n") {
			t.Errorf("%d bytes, from %.10q to %q", len(out), out, out[len(out)-10:])
		}
		before, mark, _ := strings.Cut(out, "\n[playpen: ")
		count, after, _ := strings.Cut(mark, " bytes cut here]\n")
		if cut, _ := strconv.Atoi(count); len(before)+cut+len(after) != 200_000_010 {
			t.Errorf("the mark counts %q bytes between %d and %d", count, len(before), len(after))
		}
		got := decode[report](r.sh("yes", "--timeout", "2", "--json").exits(124))
		if !got.Truncated || len(got.Stdout) > 1<<20 || !strings.Contains(got.Stdout, "bytes cut here]") {
			t.Errorf("truncated is %v, with %d bytes", got.Truncated, len(got.Stdout))
		}
	},
	"bytes that are not text stay as they are": func(t *testing.T, r *rig) {
		r.sh(`printf '\263\377ok\033[2J'`).exits(0).prints("\263\377ok\033[2J")
		r.playpen("logs", "last").prints("\263\377ok\033[2J")
		if got := r.show("last").Stdout; got != "\uFFFDok\033[2J" {
			t.Errorf("JSON has %q", got)
		}
	},
	"output is live, and Ctrl-C stops the job": func(t *testing.T, r *rig) {
		n := aeon()
		p := r.sh("echo a; sleep " + n + "; touch late").shows("a\n")
		r.playpen("logs", "last").prints("a\n")
		p.signal(syscall.SIGINT)
		p.exits(130)
		if got := r.show("last"); got.State != "cancelled" || len(got.Outputs) != 0 || running(n) {
			t.Errorf("%+v", got)
		}
		r.sh("echo next").exits(0).prints("next\n")
	},
	"a script saved on Windows runs, and data is untouched": func(_ *testing.T, r *rig) {
		data := r.write("data é.csv", "\uFEFFa\r\nb\r\n")
		for _, script := range []string{"#!/bin/sh\r\ncat \"$1\"\r\n", "\uFEFF#!/bin/sh\ncat \"$1\"\n",
			"\uFEFF#!/usr/bin/env sh\r\nif true; then\r\ncat \"$1\"\r\nfi"} {
			r.playpen("run", "--file", data, r.write("My Script.SH", script), data).exits(0).prints("\uFEFFa\r\nb\r\n").
				says("corrected")
		}
	},
	"stdin is empty unless given": func(_ *testing.T, r *rig) {
		r.sh("read -r line || echo eof").exits(0).prints("eof\n")
		r.sh("cat /dev/stdin >/dev/stdout; echo e >/dev/stderr", "--stdin", r.write("in", "x\x00y")).exits(0).
			prints("x\x00y").says("e\n")
	},
	"only the given variables are there": func(t *testing.T, r *rig) {
		env := r.sh("env; cat /proc/*/environ 2>/dev/null; true", "--env", "A=1", "--env", "B= x,y=z").line()
		lines := strings.Split(env, "\n")
		if !slices.Contains(lines, "A=1") || !slices.Contains(lines, "B= x,y=z") || strings.Contains(env, "hunter") ||
			strings.Contains(env, "PLAYPEN") {
			t.Errorf("the job saw %q", env)
		}
	},
	"exit statuses are those of a shell": func(_ *testing.T, r *rig) {
		r.sh("exit 42").exits(42)
		r.sh("kill -SEGV $$").exits(139).says("SIGSEGV")
		r.sh("true", "--lang", "no-such-language").exits(127).says("no-such-language was not found")
		r.sh("true", "--lang", "/etc/passwd").exits(126).says("cannot be executed")
		r.playpen("run", r.write("venv", "#!/home/me/venv/bin/sh\necho found\n")).exits(0).prints("found\n")
	},
	"only what is new or changed comes back": func(t *testing.T, r *rig) {
		for _, name := range []string{"same", "touched", "changed", "removed"} {
			r.write("project/"+name, "1\n")
		}
		r.write("project/main.sh",
			"#!/bin/sh\necho 2 > changed; touch touched; rm removed; mkdir -p a/b __pycache__; : > a/b/empty; "+
				"echo > __pycache__/x; echo > /tmp/t; echo > ~/h")
		got := decode[report](r.playpen("run", "--json", "project").exits(0))
		if !slices.Equal(got.paths(), []string{"changed", "a/b/empty"}) || r.read("playpen-out/last/changed") != "2\n" ||
			r.read("project/changed") != "1\n" {
			t.Errorf("%+v", got)
		}
		r.sh("ls -A /tmp ~ | grep -v -e : -e '^$'; ls | wc -l").prints("1\n")
	},
	"awkward outputs are harmless": func(t *testing.T, r *rig) {
		got := decode[report](r.sh(`
			ln -s /etc/passwd link; mkfifo fifo; mkdir .vim closed; echo x > .vim/config; echo x > .envrc
			echo x > "$(printf 'a\nb')"; echo x > "$(printf '\033[2Jc')"; echo x > "$(printf 'd\377')"; echo x > ./-rf
			echo 1 > Twin; echo 2 > twin; echo x > tool; chmod 4755 tool; echo x > closed/in; chmod 0 closed/in closed
			for i in $(seq 70); do mkdir deep; cd deep; done; echo x > far`, "--json").exits(125))
		want := []string{"%1B[2Jc", "%2Drf", "%2Eenvrc", "Twin", "a%0Ab", "d%FF", "tool", "twin~2", "%2Evim/config",
			"closed/in"}
		if !slices.Equal(got.paths(), want) || r.read(filepath.Join(got.OutDir, "twin~2")) != "2\n" {
			t.Errorf("outputs are %q", got.paths())
		}
		if len(got.Skipped) != 3 || got.Skipped[1].Reason != "named pipe" || got.Skipped[2].Reason != "symbolic link" ||
			!strings.Contains(got.Skipped[0].Reason, "64 levels") {
			t.Errorf("skipped is %+v", got.Skipped)
		}
		check(t, filepath.WalkDir(got.OutDir, func(path string, e fs.DirEntry, err error) error {
			if mode := must(e.Info())(t).Mode(); !mode.IsDir() && mode&^0o666 != 0 {
				t.Errorf("%s landed with mode %v", path, mode)
			}
			return err
		}))
	},
	"the sandbox has its own namespaces": func(t *testing.T, r *rig) {
		for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts"} {
			inside := r.sh("readlink /proc/self/ns/" + kind).line()
			if inside == must(os.Readlink("/proc/self/ns/"+kind))(t) || !strings.HasPrefix(inside, kind) {
				t.Errorf("the job's %s namespace is %q", kind, inside)
			}
		}
		mapping := strings.Fields(r.sh("cat /proc/self/uid_map").line())
		if len(mapping) != 3 || mapping[0] == "0" || mapping[1] == "0" {
			t.Errorf("the job's user is mapped as %v", mapping)
		}
		r.sh(`grep -c : /proc/net/dev; cat /proc/sys/kernel/hostname; grep -E '^(CapEff|CapBnd|NoNewPrivs)' /proc/self/status`).
			prints("1\nplaypen\nCapEff:\t0000000000000000\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n")
	},
	"the job sees only the allow list, and cannot write there": func(_ *testing.T, r *rig) {
		r.sh(`for p in /root /run/lock /sys/class /sys/firmware /mnt /var/lib/dpkg /etc/shadow /etc/ssh /dev/kmsg "$RIG" /proc/1/root/etc /proc/1/fd/3 /proc/self/fd/3; do test -e "$p" && echo "sees $p"; done
			for p in /x /usr/x /etc/x /etc/passwd /dev/x /sys/x /sys/fs/cgroup/x /playpen/bin/x; do
				(: > $p) 2>/dev/null && echo "wrote $p"
			done
			awk '$2 ~ "^/(usr|opt|etc|sys)" && $4 !~ /^ro/ { print "writable", $2 }' /proc/mounts
			ls /home`, "--env", "RIG="+r.dir).exits(0).prints("playpen\n")
	},
	"PID 1 reaps orphans, and outlives signals": func(_ *testing.T, r *rig) {
		r.sh(`for s in TERM INT HUP QUIT ABRT SEGV BUS KILL STOP; do kill -s $s 1; done
			orphan=$(sleep 0 >/dev/null & echo $!)
			while test -e /proc/$orphan; do sleep 0.01; done; echo reaped`).exits(0).prints("reaped\n")
	},
}

func runCases(t *testing.T, r *rig, m *machine, cases map[string]func(*testing.T, *rig)) {
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			own := *r
			own.t = t
			test(t, &own)
		})
	}
	eventually(t, "no scratch folder is left", func() bool {
		return len(must(os.ReadDir(filepath.Join(string(m.home), "jobs")))(t)) == 0
	})
	if peak := peakMemory(t, m.runner); peak > 100<<20 {
		t.Errorf("the runner's memory peaked at %d MiB", peak>>20)
	}
}

func peakMemory(t *testing.T, p *process) int {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))(t)), "VmHWM:")
	return must(strconv.Atoi(strings.Fields(rest)[0]))(t) << 10
}

func TestCases(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	runCases(t, r, r.join("laptop").start(), cases)
	if peak := peakMemory(t, serve); peak > 100<<20 {
		t.Errorf("the host's memory peaked at %d MiB", peak>>20)
	}
}
