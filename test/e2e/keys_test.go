//go:build linux

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/operator/keys"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

func (r *rig) keyFile(name string) string { return filepath.Join(string(r.home.Keys()), name) }

func (m *machine) trusts(key signing.PublicKey) bool {
	signers := m.identity().Signers
	return len(signers) == 1 && signers[0].Equal(key)
}

// resignScript puts another key's signature on a published script, as one who can write the share might.
func (r *rig) resignScript(name string, from signing.PublicKey, to *signing.Signer) {
	s := r.home.Share()
	item := must(s.Lookup(share.Scripts, share.Name{Base: name}))(r.t)
	bundle := must(to.Resign([]byte(r.read(s.Blobs().Path(item.Bundle.Digest))), item.Pinned.Pin, from))(r.t)
	check(r.t, s.Publish(r.t.Context(), share.Scripts, item.Pinned, bundle, item.Index))
}

func TestRotationKeepsEverythingWorkingAndRetiresTheOldKey(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start()
	golden, stolen := r.read(m.home.Identity()), must(r.home.Keys().Signer(home.SigningKey))(t)
	invitation := r.playpen("invite", "--token", "late").line()
	pinned := r.playpen("publish", r.write("s.sh", "#!/bin/sh\necho old")).line()
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	stick, _ := r.issue("laptop", true)
	r.captureImage("--for", "laptop", "clean", r.noisyDisk("disk", 1<<20))
	earlier := decode[report](r.sh("echo out >f", "--json").exits(0)).ID
	running := r.sh("echo started; sleep 600").shows("started")
	queued := r.sh("echo queued", "--detach").line()
	r.playpen("keys", "rotate").exits(1).says("stop it first")
	serve.stop()
	r.playpen("keys", "rotate", "--key", r.keyFile("receipt.key")).exits(1).says("is or was a key of this host")
	r.playpen("keys", "rotate", "--key", r.keyFile("signing.pub")).exits(1).says("not a usable private key")
	r.write("old.key", r.read(r.keyFile("signing.key")))
	r.playpen("keys", "rotate").exits(0).shows("4 earlier statements")
	r.playpen("keys", "rotate", "--key", "old.key").exits(1).says("is or was a key of this host")
	r.playpen("keys", "rotate").exits(0)
	r.gc()
	r.serve()

	current := must(r.home.Keys().PublicKey(home.SigningKey))(t)
	eventually(t, "the machine has followed", func() bool { return m.trusts(current) })
	running.signal(os.Interrupt)
	running.exits(130)
	r.playpen("logs", "-f", queued).exits(0).prints("queued\n")
	r.playpen("verify", earlier).exits(0)
	r.playpen("reproduce", earlier).exits(0)
	m.do("run", pinned).exits(0).prints("old\n")
	stick.reimage("restore", "--yes", "clean", "copy").exits(0)
	late := r.machine("late")
	late.do("join", invitation).exits(0)
	late.do("run", "s.sh").exits(0).prints("executed\n")
	r.write(m.home.Identity(), golden) // As after a reset.
	m.do("run", "s.sh").exits(0).prints("executed\n")
	keys := decode[[]struct{ Name string }](r.playpen("keys", "--json"))
	if fmt.Sprint(keys) != "[{signing} {receipt} {retired} {retired}]" {
		t.Errorf("the keys are %v", keys)
	}

	// The old key is of no use against a machine that has moved on, even if the share hides the rotations.
	check(t, os.RemoveAll(filepath.Join(string(r.home.Share()), string(share.Rotations))))
	r.resignScript("s.sh", current, stolen)
	m.do("run", "s.sh").exits(125).prints("").says("another signer")
	r.playpen("run", "--published", "s.sh").exits(125).says("another signer")
}

func TestHostWithoutTheSigningKeyCannotMoveAPin(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop")
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	old := must(r.home.Keys().PublicKey(home.SigningKey))(t)
	serve.stop()
	check(t, os.Remove(r.keyFile("signing.key")))
	r.playpen("keys", "rotate").exits(1).says("--lost")
	r.playpen("keys", "rotate", "--lost").exits(0).says("playpen invite --replace")
	r.serve()
	m.do("run", "s.sh").exits(125).prints("").says("another signer")
	m.start()
	r.sh("echo no").exits(125).prints("").says("playpen invite --replace")
	m.runner.stop()

	next := must(r.home.Keys().Signer(home.SigningKey))(t)
	for _, forger := range []*signing.Signer{next, must(r.home.Keys().Signer(home.ReceiptKey))(t)} {
		bundle, pin, err := forger.Sign(signing.Rotation{Next: next.Public()})
		check(t, err)
		check(t, r.home.Share().Publish(t.Context(), share.Rotations, share.Name{Base: old.ID(), Pin: pin}, bundle,
			storage.Ref{}))
		if m.do("run", "s.sh").exits(125).prints("").says("cannot follow the host"); !m.trusts(old) {
			t.Error("the pin has moved")
		}
	}
	r.playpen("revoke", "laptop").exits(0)
	r.join("laptop").do("run", "s.sh").exits(0).prints("executed\n")
}

func TestInterruptedRotationIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop")
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	serve.stop()
	for steps := range 4 {
		rotation := must(r.home.Keys().PlanRotation("", false))(t)
		for _, step := range []func(){
			func() { check(t, rotation.Begin()) },
			func() {
				r.resignScript("s.sh", rotation.Old, rotation.New)
				check(t, keys.Endorse(t.Context(), r.home.Share(), rotation))
			},
			func() { r.write(r.keyFile("signing.pub"), string(rotation.New.Public().PEM())) },
			func() { r.write(r.keyFile("signing.key"), r.read(r.keyFile("signing.next.key"))) },
		}[:steps+1] {
			step()
		}
		r.playpen("publish", "s.sh").exits(1).says("finish it with `playpen keys rotate`")
		r.start("playpen-serve").exits(1).says("finish it")
		r.playpen("keys", "rotate").exits(0).shows(rotation.New.Public().Fingerprint()[:12])
	}
	r.serve()
	m.do("run", "s.sh").exits(0).prints("executed\n")
}

func TestRotationSignsNothingThatTheOldKeyHadNot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sh("true", "--local").exits(0) // Its server has to step aside.
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	r.resignScript("s.sh", must(r.home.Keys().PublicKey(home.SigningKey))(t),
		must(r.home.Keys().Signer(home.ReceiptKey))(t))
	got := decode[struct{ Skipped []job.Skipped }](r.playpen("keys", "rotate", "--json").exits(0))
	if len(got.Skipped) != 1 {
		t.Errorf("%+v", got)
	}
	r.playpen("run", "--local", "--published", "s.sh").exits(125).says("another signer")
	r.sh("echo ok", "--local").exits(0).prints("ok\n")

	r.write(r.keyFile("signing.key"), r.read(r.keyFile("receipt.key")))
	r.playpen("publish", "s.sh").exits(1).says("is not the private half", "keys rotate --key")
}
