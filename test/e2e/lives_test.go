//go:build linux

package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io"
	"os"
	"strings"
	"testing"

	"playpen/internal/protocol/wire"
)

// thief returns another computer with a copy of the machine's present key.
func (m *machine) thief() *machine {
	thief := m.rig.machine("thief " + rand.Text())
	m.rig.write(thief.home.Identity(), m.rig.read(m.home.Identity()))
	return thief
}

// isShutOut checks that the machine's key can neither log in nor enrol.
func (m *machine) isShutOut() {
	m.rig.t.Helper()
	m.do("list").fails().says("the host refused")
	newKey := base64.RawURLEncoding.EncodeToString([]byte(rand.Text() + "123456"))
	if _, err := m.rig.login(wire.EnrolPrefix+newKey, m.key()); err == nil {
		m.rig.t.Error("it has enrolled a key")
	}
}

func (r *rig) acceptBox(flags ...string) *process {
	return r.start("playpen-reimage", append([]string{"setup", "--new-baseline", "box"}, flags...)...)
}

func TestStolenKeyDiesWithTheReset(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--when", "dirty")
	disk := must(os.Open(m.home.Identity()))(t) // This still reads the blocks once the file is removed.
	defer disk.Close()
	m.boot()
	if left := must(io.ReadAll(disk))(t); len(left) == 0 || len(bytes.Trim(left, "\x00")) > 0 {
		t.Errorf("the golden key's blocks hold %q", left)
	}

	thief := m.thief()
	thief.do("list").exits(0)
	if _, err := r.login(wire.EnrolPrefix+strings.Repeat("A", 43), thief.key()); err == nil {
		t.Error("a working key has enrolled another")
	}
	r.sh("true", "--unconfined").exits(0)
	m.called().rollBack()
	m.answer("true")
	stolen := thief.do().says("ended with a reset")
	if thief.isShutOut(); r.stateOf("box") != "resetting" {
		t.Error("the thief has ended the reset")
	}
	stolen.kill()
	m.boot()
	r.sh("echo ran").exits(0).prints("ran\n")
	thief.isShutOut()
}

func TestGoldenKeyCanOnlyEnrol(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m, _ := r.issue("laptop", false)
	if _, err := r.login("laptop", m.key()); err == nil {
		t.Error("it has logged in")
	}
	if _, err := r.login(wire.EnrolPrefix+"short", m.key()); err == nil {
		t.Error("it has enrolled something that is no key")
	}
	if client, err := r.login(wire.EnrolPrefix+strings.Repeat("A", 43), m.key()); err == nil {
		if _, err := openSubsystem(client, "sftp"); err == nil {
			t.Error("it has opened the share after enrolling")
		}
	}
	// The disk never got that key, as if the power had failed.
	m.start()
	r.sh("true").exits(0)
}

func TestPowerCutWhileTheKeyIsSavedLocksNothingOut(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable()
	former := m.home.Identity() + ".former"
	check(t, os.Link(m.home.Identity(), former)) // The new key has not yet taken the old one's place.
	m.boot().runner.kill()

	r.write(former, m.golden) // It has, and the old one has not yet been overwritten.
	disk := must(os.Open(former))(t)
	defer disk.Close()
	m.boot()
	if left := must(io.ReadAll(disk))(t); len(bytes.Trim(left, "\x00")) > 0 {
		t.Errorf("the golden key's blocks hold %q", left)
	}
	r.sh("true").exits(0)
}

func TestRollbackByHandEndsTheLastKey(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	r.sh("true").exits(0)
	thief := m.thief()
	files := r.browse(thief.key())
	m.rollBack()
	m.boot()
	if _, err := files.ReadDir("/"); err == nil {
		t.Error("the thief's connection lives on")
	}
	thief.isShutOut()
	r.sh("true").exits(0)
}

func TestMachineMayBeRestoredBeforeTheHostIsTold(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	built, _ := r.issue("laptop", false)
	m := &resettable{machine: built, golden: r.read(built.home.Identity())}
	m.boot()
	r.sh("true").exits(0)
	m.rollBack()
	m.boot()
	r.resetByHand().exits(0)
	r.sh("true").exits(0)
}

func TestSnapshotThatPlaypenWasNotToldOf(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable("--timeout", "4").boot()
	m.golden = r.read(m.home.Identity())
	reset := func() *process {
		reset := r.start("playpen-reimage", "reset", "box")
		m.called().rollBack()
		m.answer("true")
		eventually(t, "the driver is done", func() bool { return strings.Contains(reset.stderr.String(), "runner") })
		m.runner = m.do()
		return reset
	}
	reset().fails().says("a key from before the reset tried to, from 127.0.0.1", "--key-from 127.0.0.1 box")
	// Only its owner's word for the address lets that key in.
	r.acceptBox("--driver", "command", "--command", "./reset box; x", "--timeout", "5m").exits(0)
	r.acceptBox("--key-from", "192.0.2.1").fails().says("no earlier key of box")
	m.thief().isShutOut()
	r.acceptBox("--key-from", "127.0.0.1").exits(0).says("playpen-reimage reset box")
	reset().exits(0)
	r.sh("true").exits(0)
}

func TestKeyThatAJobCouldHaveCopiedNeverBecomesGolden(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("box").start("--allow-unconfined")
	r.sh("true", "--unconfined").exits(0)
	thief := m.thief()
	driver := []string{"--driver", "command", "--command", "/bin/true"}
	r.start("playpen-reimage", append([]string{"setup", "box"}, driver...)...).fails().says("add --new-baseline")
	r.acceptBox(driver...).fails().says("has been given a new one", "take its snapshot again")
	thief.isShutOut()
	r.acceptBox(driver...).exits(0)

	r.sh("true", "--unconfined").exits(0)
	thief = m.thief()
	r.acceptBox().exits(0).says("has been given a new one", "take its snapshot again")
	thief.isShutOut()

	r.sh("true", "--unconfined").exits(0)
	thief = m.thief()
	m.runner.stop()
	r.issue("box", true)
	r.start("playpen-reimage", "capture", "--from", "box", "dirty").fails().says("repeat this command")
	r.playpen("machines").shows("replaces its key")
	r.start("playpen-reimage", "capture", "--for", "box", "dirty", r.noisyDisk("disk", 1<<20)).exits(0).
		says("replaces when it next connects", "capture it again")
	m.start()
	thief.isShutOut()
}

func TestRollbackByHandToASnapshotThatPlaypenWasNotToldOf(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	untold := r.read(m.home.Identity())
	m.rollBack()
	m.boot()
	m.golden = untold
	m.rollBack()
	m.runner = m.do().says("see `playpen machines`")
	eventually(t, "it is offline", func() bool { return r.stateOf("box") == "offline" })
	r.playpen("machines").shows("--key-from 127.0.0.1 box")
	r.acceptBox("--key-from", "127.0.0.1").exits(0)
	r.sh("true").exits(0)
}

func TestKeyThatIsReplacedBesideAnUnconfinedJobIsNotSafeEither(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("box").start("--allow-unconfined")
	r.sh("echo up; sleep 300", "--unconfined").shows("up")
	r.doctor(0).finds("warning", "machine box", "no golden key")
	for range 2 {
		r.start("playpen-reimage", "capture", "--for", "box", "clean", r.noisyDisk("disk", 1<<20)).exits(0).
			says("capture it again")
	}
}

func TestBusyRunnerChangesItsKeyAndLosesNothing(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	r.playpen("start", "w").exits(0)
	r.playpen("exec", "w", "touch", "/tmp/f").exits(0)
	r.acceptBox().exits(0)
	r.playpen("exec", "w", "cat", "/tmp/f").exits(0)
	r.sh("echo ran", "--unconfined").exits(125).prints("").says("has just changed its key")
	connections := func() int { return strings.Count(m.runner.stderr.String(), "connected to the host") }
	before := connections()
	r.playpen("stop", "w").exits(0)
	eventually(t, "the runner has started again", func() bool { return connections() > before })
	r.sh("true", "--unconfined").exits(0)
}

func TestEarlierKeyLastsUntilANewerGoldenStateEnrols(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		f.serve()
		f.playpen("cancel", f.Queued).exits(0)
		identity := f.laptop.identity().Seed
		f.laptop.start()
		f.start("playpen-reimage", "setup", "--new-baseline", "laptop").exits(0)
		built, _ := f.issue("laptop", false)
		f.start("playpen-reimage", "reset", "--force", "--done", "laptop").exits(0)
		if f.sh("true").exits(0); !bytes.Equal(f.laptop.identity().Seed, identity) {
			t.Error("its key was changed")
		}
		f.playpen("doctor").shows("a key of an earlier release")
		built.start()
		f.laptop.do("list").fails().says("was retired")
		if found := f.playpen("doctor").shows("machine laptop").stdout.String(); strings.Contains(found, "earlier release") {
			t.Errorf("doctor says %s", found)
		}
	})
}

func TestRunnerThatCannotEnrolKeepsTheKeyThatItJoinsWith(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	key := r.join("other").key()
	r.playpen("revoke", "other").exits(0)
	token := must(wire.ParseToken(r.playpen("invite", "--token", "box").line()))(t)
	must(r.login(wire.JoinPrefix+token.Secret, key))(t).Close()
	r.acceptBox().exits(0)
	must(r.browse(key).ReadDir("/"))(t)
}
