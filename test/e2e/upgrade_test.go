//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"playpen/internal/protocol/version"
)

const laterRelease = "99.0.0"

// laterRunner returns the path of a runner that is this one but for its release.
var laterRunner = sync.OnceValues(func() (string, error) {
	path := filepath.Join(bin, "later-runner")
	cmd := exec.Command("go", "build", "-trimpath", "-o", path,
		"-ldflags", "-X playpen/internal/protocol/version.release="+laterRelease, "playpen/cmd/runner")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return path, nil
})

// upgradeWith starts `playpen upgrade` from an installation whose runner is the file at that path.
func (r *rig) upgradeWith(runner string, args ...string) *process {
	r.t.Helper()
	dir := must(os.MkdirTemp(r.dir, "installed"))(r.t)
	check(r.t, os.Link(filepath.Join(bin, "playpen"), filepath.Join(dir, "playpen")))
	check(r.t, os.Symlink(runner, filepath.Join(dir, "playpen-runner")))
	return r.start(filepath.Join(dir, "playpen"), append([]string{"upgrade"}, args...)...)
}

type details struct {
	Name, State, Version, System, Image, Doing string
	UpgradeError                               string   `json:"upgrade_error"`
	LastSeen                                   string   `json:"last_seen"`
	MemoryFree                                 int64    `json:"memory_free"`
	DiskFree                                   int64    `json:"disk_free"`
	Load                                       *float64 `json:"load"`
}

func (r *rig) details(machine string) details {
	r.t.Helper()
	return decode[details](r.playpen("machines", machine, "--json").exits(0))
}

// whichRunner is an unconfined job that prints the version of the runner that has started it.
const whichRunner = `p=$$; until "/proc/$p/exe" --version 2>/dev/null </dev/null | grep '^playpen-runner'; do
p=$(cut -d ' ' -f 4 "/proc/$p/stat"); [ "$p" -gt 1 ] || exit 1; done`

func (r *rig) checkRunnerIs(machine, release string) {
	r.t.Helper()
	r.sh(whichRunner, "--on", machine, "--unconfined").exits(0).prints("playpen-runner " + release + "\n")
}

func TestUpgradeComesBetweenJobsAndAgainAfterAReset(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	later := must(laterRunner())(t)
	running := r.sh(`echo begun; until [ -e "`+r.path("go on")+`" ]; do sleep 0.05; done`, "--on", "box", "--unconfined").shows("begun")
	upgrade := r.upgradeWith(later, "--all").says("waiting for box")
	queued := r.sh(whichRunner, "--on", "box", "--unconfined", "--wait", "0").says("queued until box has upgraded")
	r.write("go on", "")
	running.exits(0)
	upgrade.exits(0).shows("upgraded")
	queued.exits(0).shows(laterRelease)
	r.sh("echo sandboxed", "--on", "box").exits(0).prints("sandboxed\n")

	// It lasts when the installed runner is started again, and gc keeps it.
	m.runner.stop()
	r.gc("--older-than", "0")
	m.boot().runner.says("connected")
	r.checkRunnerIs("box", laterRelease)

	reset := r.start("playpen-reimage", "reset", "box")
	m.called()
	first := r.sh(whichRunner, "--on", "box", "--unconfined", "--wait", "0").says("queued behind the reset")
	m.runner.kill()
	check(t, os.RemoveAll(filepath.Join(string(m.home), "upgrades")))
	m.wipe()
	reset.exits(0)
	first.exits(0).shows(laterRelease)

	r.playpen("upgrade", "BOX").exits(1).shows("never goes back to an older one")
	r.checkRunnerIs("box", laterRelease)
}

func TestAnUpgradeThatFailsIsUndoneAndNotRepeated(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ script, want string }{
		"it cannot start": {"echo no such luck >&2; exit 3", "no such luck"},
		"it does nothing": {"exit 0", "ended without connecting"},
		"it dies later":   {`[ "$1" = --try-upgrade ] && echo connected`, "stopped before it had connected"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, server := served(t)
			m := r.resettable().boot()
			broken := r.path(r.write("broken", "#!/bin/sh\n[ \"$1\" = --version ] && exec echo playpen-runner 99.0.0\n"+
				"echo x >> '"+r.path("tries")+"'\n"+c.script+"\n"))
			check(t, os.Chmod(broken, 0o755))
			upgrade := r.upgradeWith(broken, "box")
			if name == "it dies later" { // Its service manager then starts the installed runner.
				m.runner.wait()
				m.boot()
			}
			upgrade.exits(1).shows(c.want)
			tries := r.read("tries")
			server.stop()
			m.runner.stop()
			r.serve()
			m.boot()
			r.checkRunnerIs("box", version.String())
			r.doctor(0).finds("warning", "machine box", c.want, "playpen upgrade box")
			if r.read("tries") != tries {
				t.Error("it was tried again")
			}
			r.playpen("upgrade", "box").exits(0).shows("upgraded")
			if got := r.details("box"); got.UpgradeError != "" {
				t.Errorf("after a good upgrade it has %+v", got)
			}
		})
	}
}

func TestUpgradeWaitsForALiveWorkspaceAndForAMachineThatIsOff(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.join("off")
	r.playpen("start", "--on", "laptop", "notes").exits(0)
	r.playpen("cell", "-c", "x = 42", "notes").exits(0)
	r.upgradeWith(must(laterRunner())(t), "--all").exits(0).shows("playpen stop notes").shows("when it next connects")
	r.playpen("cell", "-c", "x", "notes").exits(0).prints("42\n")
	r.playpen("stop", "notes").exits(0)
	r.machine("off").start()
	for _, name := range []string{m.name, "off"} {
		eventually(t, name+" is upgraded", func() bool { return r.details(name).Version == laterRelease })
	}
}

func TestAMachineThatIsInvitedAgainKeepsAllButItsKey(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	old := r.resettable("--when", "manual", "--drain", "1m").boot()
	r.sh("true", "--on", "box").exits(0)
	r.playpen("invite", "--token", "box").fails().says("playpen invite --replace box")
	r.playpen("invite", "--token", "--replace", "nosuch").fails().says("no machine named")

	reinstalled := r.machine("reinstalled")
	reinstalled.do("join", r.playpen("invite", "--token", "--replace", "BOX").line()).exits(0)
	old.runner.says("has been replaced")
	reinstalled.start()
	r.sh("true", "--on", "box").exits(0)
	row := strings.Fields(strings.Split(r.playpen("machines").line(), "\n")[1])
	if strings.Join(row[:5], " ") != "box idle command manual 2" {
		t.Errorf("it is listed as %q", row)
	}

	// Its snapshot still works, and a reset ends the new key too.
	reset := r.start("playpen-reimage", "reset", "box")
	old.called().wipe()
	reset.exits(0)
	reinstalled.runner.says("ended with a reset")
}

func TestAnEarlierRunnerIsToldItsOneStep(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("old").puppet()
	r.awaitIdle("old")
	r.playpen("upgrade", "old").exits(1).shows("playpen invite --replace old")
}

func TestDetailsOfAMachineOutlastItsConnectionAndTheServer(t *testing.T) {
	t.Parallel()
	r, server := served(t)
	m := r.join("laptop")
	r.playpen("machines").exits(0).shows("never")
	m.start()
	job := r.sh("echo begun; sleep 600").shows("begun")
	got := r.details("LAPTOP")
	isWhole := got.Load != nil && got.MemoryFree > 0 && got.DiskFree > 0 && strings.Contains(got.System, "kernel")
	if !isWhole || got.Version != version.String() || !strings.HasPrefix(got.Doing, "run ") {
		t.Errorf("it is described as %+v", got)
	}
	r.playpen("cancel", "last").exits(0)
	job.wait()
	m.runner.stop()
	server.stop()
	if got := r.details("laptop"); got.State != "offline" || got.LastSeen == "" || got.Version != version.String() {
		t.Errorf("with the server down it is described as %+v", got)
	}
	r.playpen("machines", "laptop").exits(0).shows("free memory")
	r.playpen("machines", "nosuch").fails().says("no machine named")
}
