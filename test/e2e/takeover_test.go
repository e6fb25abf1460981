//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// resetByHand presses Enter when it is asked to.
func (r *rig) resetByHand() *process {
	cmd := r.command("playpen-reimage", "reset", "laptop")
	cmd.Stdin = strings.NewReader("\n")
	return start(r.t, cmd)
}

func TestEnterAloneResetsNothing(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	lastRun := filepath.Join(string(m.home), "last-run")
	r.sh("true").exits(0)
	golden, goldenKey := r.read(lastRun), r.read(m.home.Identity())
	restart := func() {
		m.runner.stop()
		r.write(m.home.Identity(), goldenKey)
		m.start()
	}
	r.captureImage("--for", "laptop", "clean", r.noisyDisk("disk", 1<<20))
	r.sh("true").exits(0)
	r.playpen("gc", "--older-than", "0").exits(0)
	restart()
	r.resetByHand().fails().says("laptop is quarantined", "still remembers run", "restore it")
	r.sh("echo ran", "--wait", "0").exits(125).prints("").says("quarantined")

	r.write(lastRun, golden)
	r.resetByHand().exits(0)
	r.sh("true").exits(0)

	// Its owner may also keep it as it is. No receipt then tells of a second reset.
	restart()
	r.resetByHand().fails()
	r.start("playpen-reimage", "setup", "--new-baseline", "laptop").exits(0)
	r.sh("true").exits(0)
	if got := r.history("last"); got.RunsSince != 1 {
		t.Errorf("the receipt says %+v", got)
	}
}

func TestMachineIsDistrustedAfterAnUnconfinedJob(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start("--allow-unconfined")
	accept := func() *process { return r.start("playpen-reimage", "setup", "--new-baseline", "laptop") }
	run := r.sh("echo up; sleep 300", "--unconfined").shows("up")
	accept().fails().says("still changing laptop")
	r.playpen("cancel", "last").exits(0)
	run.exits(130)

	serve.stop()
	r.serve()
	r.awaitIdle("laptop")
	r.playpen("machines").exits(0).shows("dirty")
	r.doctor(0).finds("warning", "machine laptop", "unconfined job", "--new-baseline")
	const why = "laptop has run an unconfined job"
	r.sh("echo ran", "--wait", "0").exits(125).prints("").says(why, "--on laptop")
	r.sh("echo ran", "--wait", "0", "--unconfined").exits(125).prints("").says(why)
	r.sh("true", "--on", "laptop").exits(0)
	plain := r.sh("true", "--wait", "5m").says(why)
	inWorkspace := r.sh("true", "--wait", "5m", "--workspace", "w").says(why)
	accept().exits(0).shows("accepted")
	plain.exits(0)
	inWorkspace.exits(0)
	if listed := r.playpen("machines").exits(0).stdout.String(); strings.Contains(listed, "dirty") {
		t.Errorf("machines says %s", listed)
	}

	r.playpen("workspaces", "remove", "w").exits(0)
	r.sh("true", "--unconfined").exits(0)
	plain = r.sh("true", "--wait", "5m").says(why)
	check(t, os.Remove(filepath.Join(string(m.home), "last-run")))
	r.resetByHand().exits(0)
	plain.exits(0)
}

func TestNewBaselineKeepsTheDriver(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--when", "dirty").boot()
	r.start("playpen-reimage", "setup", "box", "--new-baseline").exits(0)
	r.sh("true", "--unconfined").exits(0)
	m.called().wipe()
	r.sh("true").exits(0)
}

func TestJobWhoseMachineWasPickedWaitsAfterATakeover(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop").start("--allow-unconfined")
	r.awaitIdle("laptop")
	first := r.sh(held).shows("one\n")
	r.sh("true", "--unconfined", "--detach").exits(0)
	picked := r.sh("true", "--workspace", "w", "--detach").line()
	m.letGo()
	first.exits(0)
	follower := r.playpen("logs", "-f", picked).says("laptop has run an unconfined job")
	r.sh("true", "--on", "laptop").exits(0)
	r.start("playpen-reimage", "setup", "--new-baseline", "laptop").exits(0)
	follower.exits(0)
}
