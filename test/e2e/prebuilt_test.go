//go:build linux

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// prebuilt waits until the machine's runner has built one, and returns its folder's name and its PID 1.
func (m *machine) prebuilt() (name string, pid int) {
	t := m.rig.t
	eventually(t, "the runner is idle, with a prebuilt sandbox", func() bool {
		jobs, _ := os.ReadDir(filepath.Join(string(m.home), "jobs"))
		entries, _ := os.ReadDir(filepath.Join(string(m.home), "spare"))
		for _, dir := range must(filepath.Glob("/proc/[0-9]*"))(t) {
			status, _ := os.ReadFile(dir + "/status")
			if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", m.runner.cmd.Process.Pid)) {
				pid = must(strconv.Atoi(filepath.Base(dir)))(t)
			}
		}
		if len(entries) == 1 {
			name = entries[0].Name()
		}
		return len(jobs) == 0 && len(entries) == 1 && pid > 0
	})
	return name, pid
}

// listAndWreck prints all that a job starts with, and then spoils it.
const listAndWreck = `#!/bin/sh
grep ' /work ' /proc/self/mountinfo >&2
find . "$HOME" /tmp /dev/shm -mindepth 1 ! -name main.sh \
	\( -type d -printf '%p/\n' -o -type l -printf '%p -> %l\n' -o -printf '%p %s %m\n' \) | LC_ALL=C sort
find . ! -type l ! -writable; find . -type f -newer d0/0.txt; cat */*.txt | sort | cksum
chmod -R 700 .; echo spoiled | tee d0/* "$HOME/x" /tmp/x /dev/shm/x >/dev/null 2>&1; exit 0
`

func TestPrebuiltSandboxHoldsExactlyTheNextJobsFiles(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	other := r.join("other")
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 300 {
		r.write(fmt.Sprintf("job/d%d/%d.txt", i%7, i), fmt.Sprintln(i, strings.Repeat("x", 300)))
	}
	r.write("job/main.sh", listAndWreck)
	r.playpen("run", "--collect", "none", "job").exits(0)
	other.start()
	for round := range 12 {
		for range 6 {
			name := r.path("job/" + []string{"a", "a/b", "a/b/c", "e/f/g", "e/f", "e", "d1/8.txt", "d2/new.txt"}[random.IntN(8)])
			for dir := filepath.Dir(name); dir != r.dir; dir = filepath.Dir(dir) {
				if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
					check(t, os.Remove(dir))
				}
			}
			check(t, os.MkdirAll(filepath.Dir(name), 0o755))
			check(t, os.RemoveAll(name))
			switch kind := random.IntN(5); {
			case kind < 2:
				check(t, os.WriteFile(name, fmt.Appendln(nil, random.Int()), os.FileMode(0o644+0o100*kind)))
			case strings.HasSuffix(name, ".txt"):
			case kind == 2:
				check(t, os.Mkdir(name, 0o755))
			case kind == 3:
				check(t, os.Symlink("elsewhere", name))
			}
		}
		prebuilt, _ := m.prebuilt()
		got := decode[report](r.playpen("run", "--on", "laptop", "--json", "job").exits(0))
		// A job with stdin never gets a prebuilt sandbox.
		want := decode[report](r.playpen("run", "--on", "other", "--stdin", "job/main.sh", "--json", "job").exits(0))
		if !strings.Contains(got.Stderr, "/"+prebuilt+"/work ") {
			t.Fatalf("round %d did not run in the prebuilt sandbox %s: %s", round, prebuilt, got.Stderr)
		}
		if got.Stdout != want.Stdout || !slices.Equal(got.paths(), want.paths()) || strings.Count(got.Stdout, "\n") < 300 {
			t.Fatalf("in round %d the job saw\n%s\nand not\n%s", round, got.Stdout, want.Stdout)
		}
	}
}

func TestPrebuiltSandboxIsLeftWhenItWouldDiffer(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	const where = "echo $A; grep ' /work ' /proc/self/mountinfo"
	r.sh(where, "--env", "A=first").exits(0)
	prebuilt, _ := m.prebuilt()
	got := r.sh(where).exits(0).stdout.String()
	if !strings.HasPrefix(got, "\n") || !strings.Contains(got, "/"+prebuilt+"/") {
		t.Errorf("the second job printed %q", got)
	}
	leaves := func(why string, spoil func(name string, pid int), flags ...string) {
		t.Helper()
		r.sh("true").exits(0)
		prebuilt, pid := m.prebuilt()
		if spoil != nil {
			spoil(prebuilt, pid)
		}
		if got := r.sh(where, flags...).exits(0).stdout.String(); strings.Contains(got, "/"+prebuilt+"/") {
			t.Errorf("with %s the job ran in the prebuilt sandbox", why)
		}
	}
	leaves("another limit", nil, "--pids", "50")
	leaves("another network", nil, "--allow", "example.test")
	leaves("a workspace", nil, "--workspace", "w")
	leaves("its folder removed", func(name string, _ int) {
		check(t, os.RemoveAll(filepath.Join(string(m.home), "spare", name)))
	})
	leaves("its process killed", func(_ string, pid int) {
		check(t, syscall.Kill(pid, syscall.SIGKILL))
		eventually(t, "it is dead", func() bool {
			status := r.read(fmt.Sprintf("/proc/%d/status", pid))
			return strings.Contains(status, "zombie") && strings.Contains(status, "Threads:\t1\n")
		})
	})
	r.sh("true").exits(0)
	m.prebuilt()
	m.runner.stop()
	if left := must(os.ReadDir(filepath.Join(string(m.home), "spare")))(t); len(left) > 0 {
		t.Errorf("a stopped runner left %v", left)
	}
}
