package host

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/storage"
	"playpen/storage/share"
)

// storeImage publishes an image for a machine or for none, and returns the digest of its index.
func storeImage(t *testing.T, h *Host, machine string) storage.Digest {
	batch, err := h.Share.Blobs().Begin()
	check(t, err)
	index, err := batch.AddBytes(t.Context(), []byte(job.NewID()))
	check(t, err)
	check(t, batch.Commit())
	check(t, os.Chtimes(h.Share.Blobs().Path(index.Digest), time.Now(), time.Now())) // The test has its own clock.
	bundle, pin, err := h.Receipts.Sign(provisioning.Image{Name: "clean", For: machine, Size: 512, SectorSize: 512, Index: index})
	check(t, err)
	check(t, h.Share.Publish(t.Context(), share.Images, share.Name{Base: "clean", Pin: pin}, bundle, index))
	return index.Digest
}

func setUp(t *testing.T, h *Host, driver string) {
	plan := ledger.DefaultPlan("one")
	plan.Driver, plan.Made = driver, time.Now()
	plan, err := h.Ledger.GuessBaseline(plan, plan.Made)
	check(t, err)
	check(t, h.Ledger.Save(plan))
	check(t, h.Prune())
}

// resetTo resets the machine one, whose runner then comes back and remembers lastRun.
func resetTo(t *testing.T, h *Host, lastRun string) error {
	plans, err := h.Ledger.PlansFor("one")
	check(t, err)
	order := job.ResetOrder{Done: plans[0].Driver == ledger.ManualDriver}
	return h.Reset(t.Context(), "one", order, func(stage job.ResetStage) error {
		if stage == job.Returning {
			connectWith(t, h, "one", wire.Hello{Slots: 1, LastRun: lastRun})
		}
		return nil
	})
}

func TestResetIsJudgedByTheRunThatTheRunnerRemembers(t *testing.T) {
	// The runner comes back with the last run of each history on its disk.
	for history, passes := range map[string]bool{
		"run":                           false,
		"run restore":                   true,
		"run capture":                   true,
		"capture run":                   false,
		"capture run capture":           true,
		"unconfined capture":            true,
		"run build":                     false,
		"run build restore":             true,
		"run capture build":             true,
		"run capture-other":             false,
		"run capture-any":               true,
		"unconfined capture-any":        false,
		"build run capture-any":         false,
		"capture run manual":            false,
		"capture run accept":            true,
		"accept run":                    false,
		"run gc":                        false,
		"run capture gc":                true,
		"run command":                   true,
		"command run":                   false,
		"command run gc":                false,
		"unconfined command":            false,
		"unconfined command accept":     true,
		"unconfined accept command run": false,
	} {
		t.Run(history, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHost(t)
				c, lastRun := permissive(t, h, "one"), ""
				for step := range strings.FieldsSeq(history) {
					time.Sleep(time.Second)
					switch step {
					case "run", "unconfined":
						lastRun = submitAt(t, h, job.Place{Machine: "one", Unconfined: step == "unconfined"}, job.NoWait)
						c.deliver(t, c.start(t))
					case "restore":
						lastRun = ""
					case "capture":
						storeImage(t, h, "one")
					case "capture-other":
						storeImage(t, h, "two")
					case "capture-any":
						storeImage(t, h, "")
					case "build":
						check(t, h.Ledger.Save(ledger.BuiltImage(storeImage(t, h, "one"))))
					case "accept":
						accept(t, h, "one")
					case "gc":
						check(t, h.Ledger.Forget(lastRun))
					case "manual", "command":
						setUp(t, h, step)
					}
				}
				err := resetTo(t, h, lastRun)
				if passes {
					check(t, err)
				} else if err == nil || !strings.Contains(err.Error(), "still remembers run "+lastRun) {
					t.Errorf("the reset ended with %v", err)
				}
			})
		})
	}
}

func TestResetFailsIfTheLedgerCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		setUp(t, h, "command")
		id, c := submit(t, h, ""), connect(t, h, "one")
		c.deliver(t, c.start(t))
		alterLedger(t, h, "UPDATE runs SET record = 'damaged'")
		if err := resetTo(t, h, id); err == nil || !strings.Contains(err.Error(), "cannot tell whether it was reset") {
			t.Errorf("the reset ended with %v", err)
		}
	})
}
