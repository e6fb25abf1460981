//go:build linux && integration

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"playpen/internal/protocol/job"
)

// audit checks all that must hold after a fault, and removes the workspace.
func (r *liveRound) audit() {
	r.put.wait()
	r.get.wait()
	r.auditLosses()
	r.auditCommands()
	r.auditCopies()
	r.auditStreams()
	r.noteTraces()
	r.playpen("workspaces", "remove", "w").exits(0)
	r.awaitNothingLeft(r.liveLitter)
	for _, run := range decode[[]report](r.playpen("runs", "--json", "--limit", "8").exits(0)) {
		if run.Machine != "" {
			r.playpen("verify", run.ID).exits(0)
		}
	}
}

// auditLosses also lets the held commands go on. Only the end of the runner may cost anything, and that must be told.
func (r *liveRound) auditLosses() {
	lost := r.may("lost")
	r.wantTold(lost, "touch go; wc -c < old", fmt.Sprintln(len(r.payload)))
	if lost {
		r.awaitDeath(r.sleeper)
		r.playpen("logs", "-f", r.server).wait()
		r.playpen("show", r.server).shows("it was not run again")
		r.playpen("cell", "-c", "kept", "w").exits(1).says("NameError")
		return
	}
	r.playpen("cell", "-c", "kept", "w").exits(0).prints("1\n")
	if state := r.show(r.server).State; state != "running" || !running(r.sleeper) {
		r.t.Errorf("the detached command is %s, or the process in the background is gone", state)
	}
}

func (r *liveRound) auditCommands() {
	for _, p := range []*process{r.command, r.cell} {
		switch {
		case r.may("unwatched"):
		case r.may("lost"):
			p.exits(job.ExitPlaypen).prints("one\n").says("it was not run again")
		default:
			p.exits(0).prints("one\ntwo\n")
		}
	}
	for _, what := range []string{"command", "cell", "shell"} {
		if times := r.world.witnessed(r.token, what); times != 1 {
			r.t.Errorf("the %s was executed %d times", what, times)
		}
	}
}

// auditCopies checks that a copy is whole, or else is not there and has said why.
func (r *liveRound) auditCopies() {
	put := r.shellIn("test ! -e new || cat new").exits(0).stdout.String()
	got, _ := os.ReadFile(r.path(r.token))
	for p, c := range map[*process]struct{ have, want string }{
		r.put: {put, r.token + r.payload}, r.get: {string(got), r.payload},
	} {
		succeeded := p.wait() == 0
		if c.have != c.want && (succeeded || c.have != "") {
			r.t.Errorf("%s gave %d, and copied %d of %d bytes", p, p.wait(), len(c.have), len(c.want))
		}
		if !succeeded && len(r.costs) == 0 {
			r.t.Errorf("%s failed: %s", p, &p.stderr)
		} else if !succeeded && !r.may("unwatched") {
			p.says("playpen: ")
		}
	}
}

// auditStreams checks that the shell and the forwarded port went on, or else said that they had ended.
func (r *liveRound) auditStreams() {
	echoed := <-r.echoed
	if !strings.HasPrefix(r.payload, echoed) {
		r.t.Error("the forwarded port gave other bytes than were sent")
	}
	if r.may("unwatched") {
		// Nobody is left to end them, so they have to end by themselves.
		eventually(r.t, "only the detached command runs", func() bool {
			return len(decode[[]struct{ Running []report }](r.playpen("workspaces", "--json").exits(0))[0].Running) == 1
		})
		return
	}
	saysWhy := regexp.MustCompile("cut|not run again")
	if status := r.shell.wait(); status == 7 {
		r.shell.shows("two")
		if r.forward.signal(syscall.SIGINT); r.forward.wait() != 130 || echoed != r.payload {
			r.t.Errorf("the forward gave %d and %d bytes, though the shell went on", r.forward.wait(), len(echoed))
		}
		return
	}
	for _, p := range []*process{r.shell, r.forward} {
		if p.wait() == 0 || !saysWhy.MatchString(p.stderr.String()) {
			r.t.Errorf("%s gave %d, and said %q", p, p.wait(), &p.stderr)
		}
	}
}

// traces are what a workspace must not leave behind.
type traces struct {
	// paths has the folders of its processes and of their parents in /proc, and its cgroups.
	paths []string
	// mounts is the world's table from before it was started.
	mounts string
}

func (r *liveRound) mounts() string { return r.read("/proc/thread-self/mountinfo") }

// processes returns the folders in /proc of all that run in the workspace.
func (r *liveRound) processes() []string {
	return slices.DeleteFunc(must(filepath.Glob("/proc/[0-9]*"))(r.t), func(dir string) bool {
		env, _ := os.ReadFile(dir + "/environ")
		return !strings.Contains(string(env), "MARK="+r.token)
	})
}

func (r *liveRound) noteTraces() {
	var cgroups string
	for _, dir := range r.processes() {
		status, _ := os.ReadFile(dir + "/status")
		if parent := regexp.MustCompile(`PPid:\s*([1-9]\d*)`).FindSubmatch(status); parent != nil {
			r.traces.paths = append(r.traces.paths, dir, "/proc/"+string(parent[1]))
		}
		names, _ := os.ReadFile(dir + "/cgroup")
		cgroups += string(names)
	}
	if len(r.traces.paths) == 0 {
		r.t.Fatal("the workspace has no processes to watch")
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		name := filepath.Base(path)
		if strings.HasPrefix(name, "playpen-") && strings.Contains(cgroups, "/"+name+"\n") {
			r.traces.paths = append(r.traces.paths, path)
		}
		return nil
	})
}

func (r *liveRound) liveLitter() []string {
	left := append(r.litter(), r.processes()...)
	for _, path := range r.traces.paths {
		status, _ := os.ReadFile(path + "/status")
		if isDead := strings.Contains(string(status), "(zombie)"); r.exists(path) && !isDead {
			left = append(left, path)
		}
	}
	if r.victim.workspaces() > 0 {
		left = append(left, "the workspace's files")
	}
	if r.mounts() != r.traces.mounts {
		left = append(left, "a mount")
	}
	return left
}
