//go:build linux && integration

package e2e

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"playpen/internal/host/ledger"
	"playpen/provisioning/qemu"
)

// setPool records a pool of one VM, as setup does but without the boot.
func (r *rig) setPool(image string) {
	plan := ledger.DefaultPlan("vm")
	plan.Pool, plan.Driver, plan.Made = "vm", "qemu", time.Now()
	plan.Settings = must(json.Marshal(qemu.Settings{Image: image, Accel: "tcg", Memory: 256 << 20, CPUs: 1}))(r.t)
	l := must(ledger.Open(r.home.Ledger()))(r.t)
	defer l.Close()
	check(r.t, l.Save(plan))
}

func TestAPoolsImageIsNotReplacedByOneThatItCannotRun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	reimage := func(args ...string) *process { return patient(r.start("playpen-reimage", args...)) }
	first, second := r.write("first", strings.Repeat("1", 1<<20)), r.write("second", strings.Repeat("2", 1<<20))
	pin := decode[struct{ Pinned string }](reimage("capture", "--json", "clean", first).exits(0)).Pinned
	r.setPool("clean")

	const refusal = "the VMs of vm are made from clean, and cannot run an image that is for laptop"
	reimage("build", "--for", "laptop", "clean").fails().says(refusal)
	reimage("capture", "--for", "laptop", "clean", second).fails().says(refusal)
	l := must(ledger.Open(r.home.Ledger()))(t)
	defer l.Close()
	check(t, l.Save(ledger.Member{Name: "laptop", Key: []byte("a stick's key"), Rescue: true}))
	reimage("capture", "--from", "laptop", "clean").fails().says(refusal)
	reimage("capture", "clean", second).fails().says("clean stays as it was", "never said that it was ready")
	reimage("remove", "Clean").fails().says("the VMs of vm")
	reimage("verify", "clean", first).exits(0)
	wantShown(t, r.answering("n\n", 1, "playpen", "revoke", "vm"), "the local VM vm")

	// A pool that is pinned does not follow the name.
	r.setPool(pin)
	reimage("capture", "--for", "laptop", "clean", second).exits(0)
	reimage("remove", "clean").fails().says("the VMs of vm")
}
