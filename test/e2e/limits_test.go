//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"
)

// limitsResult is the JSON of a run, with the fields about its limits and network.
type limitsResult struct {
	report
	Limits map[string]string
	Denied []struct{ Target, Message string }
}

// Each hog is bounded by itself, and then waits to be noticed.
var hogs = map[string]struct{ script, flag, limit, state, says string }{
	"a memory hog": {`dd if=/dev/zero bs=256M count=1 | sleep 60`, "--memory", "64M", "out_of_memory",
		"limit of 64 MiB"},
	"a hog in shared memory": {`head -c 128000000 /dev/zero >/dev/shm/f; sleep 60`, "--memory", "64M", "out_of_memory",
		"limit of 64 MiB"},
	"a fork bomb": {`b() { if [ $1 -gt 0 ]; then b $(($1-1)) & b $(($1-1)) & fi; sleep 60; }; b 6`, "--pids",
		"32", "failed", "limit of 32 processes"},
	"one large file": {`head -c 64000000 /dev/zero >/tmp/f; true`, "--disk", "8M", "out_of_disk",
		"limit of 8.0 MiB"},
	"files in all its places": {`for f in /tmp/f ~/f f; do head -c 3000000 /dev/zero >$f; done`, "--disk", "8M",
		"out_of_disk", "limit of 8.0 MiB"},
	"deleted files": {`exec 3>/tmp/a 4>/tmp/b; rm /tmp/a /tmp/b; for f in 3 4; do head -c 6000000 /dev/zero >&$f; done; sleep 60`, "--disk", "8M", "out_of_disk", "limit of 8.0 MiB"},
	"empty files":   {`cd /tmp; seq 1000 | xargs touch`, "--disk", "128K", "out_of_disk", "limit of 128 KiB"},
}

func runHogs(t *testing.T, r *rig) {
	means := map[string]string{}
	for _, f := range decode[[]struct{ Name, Means string }](r.machine("laptop").do("doctor", "--json").exits(0)) {
		means[f.Name] = f.Means
	}
	for name, hog := range hogs {
		t.Run(name, func(t *testing.T) {
			r := r.in(t)
			got := decode[limitsResult](r.sh(hog.script, hog.flag, hog.limit, "--json").exits(137))
			limit := hog.flag[2:]
			if got.State != hog.state || !strings.Contains(got.Error, hog.says) || !strings.Contains(got.Error, hog.flag) ||
				got.Limits[limit] != means[limit] {
				t.Errorf("%+v, where doctor says %v", got, means)
			}
			r.sh("sleep 0.1 & head -c 50000 /dev/zero >/tmp/f; wait; echo next", hog.flag, hog.limit).exits(0).prints("next\n")
		})
	}
}

// in returns the rig for a subtest.
func (r *rig) in(t *testing.T) *rig {
	own := *r
	own.t = t
	return &own
}

func TestLimits(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	runHogs(t, r)
	r.playpen("verify", "last", "--export", "proof").exits(0)
	if !strings.Contains(r.playpen("show", "last").line(), "disk: watched") {
		t.Error("show does not say how the disk was held")
	}
	r.sh("true", "--disk", "64K", "--file", r.write("input", strings.Repeat("x", 1<<20))).exits(0)

	r.sh("head -c 600000 /dev/zero >~/a", "--workspace", "w", "--disk", "1M").exits(0)
	r.sh("head -c 600000 /dev/zero >~/b", "--workspace", "w", "--disk", "1M").exits(137).says("out of disk")
	r.sh("rm ~/b", "--workspace", "w", "--disk", "1M").exits(0)

	r.playpen("publish", "--name", "small", "--pids", "2",
		r.write("small.sh", "#!/bin/sh\nsleep 60 & sleep 60 & sleep 60 & wait")).exits(0)
	r.playpen("run", "--published", "small").exits(137).says("limit of 2 processes")
	r.machine("laptop").do("run", "small").exits(137).says("limit of 2 processes")
}

func TestUnconfinedJobIsHeldOrRefused(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop").start("--allow-unconfined")
	hog := hogs["a memory hog"]
	got := decode[limitsResult](r.sh(hog.script, "--unconfined", hog.flag, hog.limit, "--json").exits(137))
	if got.State != hog.state || got.Limits["disk"] != "none" {
		t.Errorf("%+v", got)
	}
	for flag, value := range map[string]string{"--disk": "1G", "--allow": "a.test", "--net": "none"} {
		r.sh("echo ran", "--on", "laptop", "--unconfined", flag, value).exits(125).prints("").says(flag)
	}
	r.sh("echo ran", "--on", "laptop", "--unconfined", "--net", "internet").exits(125).says("laptop, which is not fenced")
}

func TestMistypedSandboxFlags(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, row := range [][3]string{
		{"--memory", "512", "write it like 512M"}, {"--memory", "0", "more than 0"}, {"--disk", "lots", "not a size"},
		{"--cpus", "NaN", "not a count"}, {"--cpus", "-1", "more than 0"}, {"--pids", "1.5", "not a count"},
		{"--net", "lan", "none or internet"}, {"--allow", "https://a.test/", "not HOST[:PORT]"},
		{"--wheels", "absent", "playpen wheels list"}, {"--container", "absent", "playpen containers list"},
		{"--container", "", "--container is empty"},
	} {
		r.sh("echo ran", "--local", row[0], row[1]).exits(125).prints("").says(row[2])
	}
}

func TestJobIsFilteredAndInheritsNoFile(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	cmd := r.command("playpen-runner")
	file := must(os.Open(r.path(r.write("private", "x"))))(t)
	defer file.Close()
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, "PLAYPEN_RUNNER_HOME="+string(m.home)), []*os.File{20: file}
	start(t, cmd).says("connected")
	r.sh("grep Seccomp: /proc/self/status; ls /proc/self/fd | xargs").exits(0).prints("Seccomp:\t2\n0 1 2 3\n")
}
