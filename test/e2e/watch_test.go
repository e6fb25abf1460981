//go:build linux

package e2e

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func (r *rig) states() (states []string) {
	r.t.Helper()
	for _, run := range decode[[]report](r.playpen("runs", "--json").exits(0)) {
		states = append(states, run.State)
	}
	slices.Reverse(states)
	return states
}

func TestWatchRunsAtEachSave(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	// As editors save: a new file takes the old one's name.
	save := func(name, content string) { check(t, os.Rename(r.path(r.write("saved", content)), r.path(name))) }
	r.write("project/main.sh", "echo one; echo 1 >result")
	r.write("data", "a\n")
	w := r.playpen("run", "--watch", "--file", "data", "--out", "project/out", "project").shows("one\n").
		says("exit status 0; waiting")

	save("project/main.sh", "cat data; echo 2 >result; sleep 600")
	w.shows("a\n").says("project/main.sh changed; running again")
	save("data", "b\n")
	w.shows("b\n")
	if got := r.read("project/out/result"); got != "1\n" {
		t.Errorf("a cancelled run's output landed: %q", got)
	}

	check(t, os.Remove(r.path("project/main.sh")))
	w.says("--entry")
	save("project/main.sh", "echo three; echo 3 >result; exit 3")
	w.says("exit status 3; waiting")

	// Whatever sets a run off is named, so none of these may be, nor the output that has just landed.
	for _, name := range []string{".git/index", ".main.sh.swp", "main.sh~", "__pycache__/x"} {
		r.write("project/"+name, "x")
	}
	r.write("data", "c\n")
	eventually(t, "it has run again", func() bool {
		return strings.Count(w.stderr.String(), "exit status 3; waiting") >= 2
	})
	w.signal(syscall.SIGINT)
	w.exits(130).prints("one\na\nb\nthree\nthree\n")
	said := w.stderr.String()
	if strings.Contains(said, "other") || strings.Contains(said, "result changed") ||
		r.read("project/out/result") != "3\n" {
		t.Errorf("it said:\n%s", said)
	}
	if got := strings.Join(r.states(), " "); got != "succeeded cancelled cancelled failed failed" {
		t.Errorf("the runs were: %s", got)
	}
}

func TestWatchIgnoresItsLogAndCancelsWhenInterrupted(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("project/main.sh", "echo one; sleep 600")
	log := must(os.Create(r.path("project/log")))(t)
	defer log.Close()
	cmd := r.command("playpen", "run", "--watch", "project")
	cmd.Stdout = log
	w := start(t, cmd)
	eventually(t, "it has run", func() bool { return r.read("project/log") != "" })
	check(t, os.Rename(r.path(r.write("saved", "echo two; sleep 600")), r.path("project/main.sh")))
	eventually(t, "it has run again", func() bool { return strings.Contains(r.read("project/log"), "two") })
	w.signal(syscall.SIGINT)
	if w.exits(130).says("project/main.sh changed"); strings.Join(r.states(), " ") != "cancelled cancelled" {
		t.Errorf("the runs were: %s", r.states())
	}
}
