//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/protocol/wire"
)

// A resettable is a machine whose command driver waits for the test to play its part.
type resettable struct {
	*machine
	flags  []string
	resets int
	// golden is the identity in its snapshot.
	golden string
}

func (r *rig) resettable(setup ...string) *resettable {
	const name = "box"
	m := &resettable{machine: r.join(name), flags: []string{"--allow-unconfined", "--jobs", "2"}}
	m.golden = r.read(m.home.Identity())
	script := r.write("reset "+name+"; x", `#!/bin/sh
echo "$# $1 $PLAYPEN_MACHINE" >> "$1.calls"
until test -s "$1.answer"; do sleep 0.02; done
answer=$(cat "$1.answer"); rm "$1.answer"; eval "$answer"`)
	check(r.t, os.Chmod(r.path(script), 0o755))
	r.start("playpen-reimage",
		append([]string{"setup", name, "--driver", "command", "--command", "./" + script}, setup...)...).exits(0)
	return m
}

func (m *resettable) boot() *resettable {
	m.start(m.flags...)
	return m
}

func (m *resettable) calls() int {
	calls, _ := os.ReadFile(m.rig.path(m.name + ".calls"))
	return strings.Count(string(calls), fmt.Sprintf("1 %s %[1]s\n", m.name))
}

// called waits for the next call of the driver.
func (m *resettable) called() *resettable {
	m.rig.t.Helper()
	m.resets++
	eventually(m.rig.t, "the driver is called", func() bool { return m.calls() >= m.resets })
	if m.calls() != m.resets {
		m.rig.t.Fatalf("the driver was called %d times, not %d", m.calls(), m.resets)
	}
	return m
}

func (m *resettable) answer(command string) {
	check(m.rig.t, os.Rename(m.rig.path(m.rig.write(m.name+".draft", command)), m.rig.path(m.name+".answer")))
}

// rollBack leaves the machine off, and as it is in its snapshot.
func (m *resettable) rollBack() {
	if m.runner != nil {
		m.runner.kill()
	}
	m.rig.write(m.home.Identity(), m.golden)
	check(m.rig.t, os.RemoveAll(filepath.Join(string(m.home), "workspaces")))
	check(m.rig.t, os.RemoveAll(filepath.Join(string(m.home), "last-run")))
}

// wipe does what a real driver does.
func (m *resettable) wipe() {
	m.rollBack()
	m.answer("echo chatter; echo golden")
	m.boot()
}

func (r *rig) awaitIdle(name string) {
	r.t.Helper()
	eventually(r.t, name+" is idle", func() bool { return r.stateOf(name) == "idle" })
}

type history struct {
	How       string
	To        string
	RunsSince int `json:"runs_since"`
}

func (r *rig) history(id string) history {
	r.t.Helper()
	return decode[struct{ Receipt struct{ Reset history } }](r.playpen("verify", id, "--json").exits(0)).Receipt.Reset
}

func TestEveryRunGetsAFreshMachine(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--when", "every-run").boot()
	first := r.sh(held).shows("one\n")
	second := r.sh("true", "--wait", "0").says("queued behind the reset of box, which is waiting for its runs to end")
	if m.calls() != 0 {
		t.Fatal("the reset began under a running job")
	}
	m.letGo()
	m.called()
	first.exits(0)
	second.says("which is being put back")
	if state := r.stateOf("box"); state != "resetting" || r.read("playpen-out/last/result") != "done\n" {
		t.Errorf("the machine is %s", state)
	}
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	m.do("run", "s.sh").exits(125).prints("").says("being reset")
	m.wipe()
	if second.exits(0); r.history("last") != (history{"forced", "golden", 0}) {
		t.Errorf("the receipt says %+v", r.history("last"))
	}

	// A workspace is one use, and has the machine to itself.
	m.called().wipe()
	r.sh("touch f", "--workspace", "w").exits(0)
	other := r.sh("true").says("the workspace w has it")
	r.sh("test -e f", "--workspace", "w").exits(0)
	if got := r.history("last"); got.RunsSince != 1 || m.calls() != 2 {
		t.Errorf("the receipt says %+v, after %d resets", got, m.calls())
	}
	r.playpen("workspaces", "remove", "w").exits(0)
	m.called().wipe()
	other.exits(0)
}

func TestDirtyMachineIsReset(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--when", "dirty").boot()
	r.sh("touch f", "--workspace", "w").exits(0)
	r.sh("exit 1").exits(1)
	if r.stateOf("box") != "idle" {
		t.Fatal("sandboxed runs made it dirty")
	}
	r.sh("true", "--unconfined").exits(0)
	m.called().wipe()
	r.sh("echo ran", "--workspace", "w").exits(125).prints("").says("box was reset")

	run := r.sh("echo up; sleep 300").shows("up")
	m.runner.kill()
	m.boot()
	run.exits(125)
	m.called().wipe()
	r.awaitIdle("box")
}

func TestIdleMachineIsReset(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--when", "idle", "--idle-after", "0").boot()
	r.sh("true", "--workspace", "w").exits(0)
	r.sh("true").exits(0)
	if r.stateOf("box") != "idle" || m.calls() != 0 {
		t.Fatal("it was reset with a workspace open")
	}
	setup := []string{"setup", "box", "--driver", "command", "--command", "./reset box; x"}
	r.start("playpen-reimage", append(setup, "--when", "every-run")...).fails().says("open workspace w")
	r.playpen("workspaces", "remove", "w").exits(0)
	m.called().wipe()
	r.awaitIdle("box")
	r.start("playpen-reimage", setup...).exits(0).shows("policy idle")
	if r.start("playpen-reimage", "reset", "--cancel", "box").fails().says("is not being reset"); m.calls() != 1 {
		t.Error("a clean machine was reset")
	}
}

func TestFailedResetQuarantinesOnlyThatMachine(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.resettable("--timeout", "4").boot()
	r.join("other").start()
	fails := func(answer, words string) {
		t.Helper()
		reset := r.start("playpen-reimage", "reset", "box")
		m.called().answer(answer)
		reset.fails().says("box is quarantined", words)
		r.playpen("machines").shows(words)
	}
	r.sh("true", "--on", "box").exits(0)
	fails("printf 'no such\\n\\033[2Jdomain' >&2; exit 3", `exit status 3: no such \x1b[2Jdomain`)
	// This disk has the golden key, and yet it has not been put back.
	m.runner.stop()
	r.write(m.home.Identity(), m.golden)
	reset := r.start("playpen-reimage", "reset", "box")
	m.called().answer("true")
	m.boot()
	reset.fails().says("still remembers run")
	r.start("playpen-reimage", "setup", "box", "--driver", "command", "--command", "./reset box; x").exits(0)
	fails("true", "a key from before the reset tried to")
	n := aeon()
	if fails("sleep "+n+" & wait", "did not finish within 4s"); running(n) {
		t.Error("the driver's child outlived its deadline")
	}
	m.runner.kill()
	fails("true", "no runner connected within 4s")

	serve.kill()
	r.serve()
	m.rollBack()
	m.boot()
	r.sh("echo ran", "--on", "box", "--wait", "0").exits(125).prints("").says("no runner connected within")
	for range 3 {
		got := decode[report](r.sh("true", "--json").exits(0))
		if got.Machine != "other" || r.stateOf("box") != "quarantined" {
			t.Fatalf("%+v", got)
		}
	}
	r.start("playpen-reimage", "setup", "box", "--driver", "command", "--command", "./reset box; x", "--timeout", "5m",
		"--new-baseline").exits(0)
	reset = r.start("playpen-reimage", "reset", "box")
	m.called().rollBack()
	m.boot()
	m.answer("echo golden; (until test -e later; do sleep 0.02; done; echo tick; touch survived) &")
	reset.exits(0).prints("box is back, reset to golden\n")
	r.write("later", "")
	eventually(t, "what the driver started lives on", func() bool { return os.Remove(r.path("survived")) == nil })
	r.sh("true", "--on", "box").exits(0)
}

func TestResetOutlivesTheHost(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.resettable("--when", "every-run").boot()
	r.sh("true").exits(0)
	m.called()
	serve.kill()
	eventually(t, "the driver has died with the host", func() bool { return !running(r.path("reset box")) })
	r.serve()
	next := r.sh("true").says("queued behind the reset")
	m.called().wipe()
	next.exits(0)
}

func TestMachineCannotPutOffItsReset(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]func(*puppet){
		"before it reports": func(*puppet) {},
		"while it uploads":  func(p *puppet) { p.report(reportOf("f", "x")) },
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := served(t)
			m := r.resettable("--when", "every-run", "--drain", "2")
			p := m.puppet()
			run := r.sh("true", "--timeout", "1")
			stall(p.started())
			m.called()
			run.exits(125).says("had to be reset")

			// Connecting anew while the driver works is not being back.
			next, early := r.sh("true"), m.puppet()
			m.answer("true")
			eventually(t, "that connection is cut", func() bool { return early.call(wire.OpPing, nil, nil) != nil })
			if len(early.offers) > 0 || r.stateOf("box") != "resetting" {
				t.Error("it was offered work")
			}
			m.rollBack()
			m.boot()
			next.exits(0)
		})
	}
}

func TestMachineCannotHoldAnOfferForEver(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("box")
	run := r.sh("true")
	for range 20 {
		m.puppet().offered().Close()
	}
	run.exits(125).says("lost its connection 20 times")
}

func TestResetByHand(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.sh("true", "--workspace", "w").exits(0)
	r.start("playpen-reimage", "reset", "laptop").fails().says("open workspaces w", "--force")
	run := r.sh("echo half > f; echo up; sleep 300").shows("up")
	waiting := r.start("playpen-reimage", "reset", "--force", "laptop").says("rescue stick")
	run.exits(130).says("1 file")
	r.start("playpen-reimage", "reset", "--cancel", "laptop").exits(0)
	waiting.fails().says("called off")
	r.sh("true", "--workspace", "w").exits(0)

	cmd := r.command("playpen-reimage", "reset", "--force", "laptop")
	keyboard := must(cmd.StdinPipe())(t)
	reset := start(t, cmd).says("press Enter")
	m.runner.stop()
	check(t, os.Remove(filepath.Join(string(m.home), "last-run")))
	m.start()
	next := r.sh("true").says("waiting to be restored by hand") // The runner's return is not enough.
	must(io.WriteString(keyboard, "\n"))(t)
	reset.exits(0).shows("by hand")
	next.exits(0)
	r.sh("true", "--workspace", "w").exits(125).says("laptop was reset")
}

func TestSetupMistakes(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.start("playpen-reimage", "capture", "blank", r.write("disk", strings.Repeat("x", 1<<20))).exits(0)
	for args, says := range map[string]string{
		"--driver vmware laptop":                       "must be qemu, proxmox",
		"--driver manual --when never laptop":          "--when must be",
		"--driver manual --vmid 1 laptop":              "belongs to the proxmox driver",
		"--driver manual desk":                         `no machine named "desk"`,
		"--driver command laptop":                      "--command is missing",
		"--driver command --command ./disk laptop":     "give one executable file",
		"--driver proxmox --url https://x laptop":      "--vmid is missing",
		"--driver qemu --image blank laptop":           "laptop has joined already",
		"--driver qemu --image nope vm":                "there is no image nope",
		"--driver qemu --image blank --count 0 vm":     "--count must be",
		"--driver qemu --image blank ../vm":            "cannot be a name",
		"--driver qemu --image blank --memory lots vm": "not a size",
	} {
		r.start("playpen-reimage", append([]string{"setup"}, strings.Fields(args)...)...).fails().says(says)
	}
	r.start("playpen-reimage", "reset", "desk").fails().says(`no machine named "desk"`)
}
