package reset_test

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
	"playpen/test/hostrig"
)

// storeImage publishes an image for a machine or for none, and returns the digest of its index.
func storeImage(t *testing.T, h *hostrig.Host, machine string) storage.Digest {
	batch, err := h.Share.Blobs().Begin()
	check(t, err)
	index, err := batch.AddBytes(t.Context(), []byte(job.NewID()))
	check(t, err)
	check(t, batch.Commit())
	check(t, os.Chtimes(h.Share.Blobs().Path(index.Digest), time.Now(), time.Now())) // The test has its own clock.
	image := provisioning.Image{Name: "clean", For: machine, Size: 512, SectorSize: 512, Index: index}
	bundle, pin, err := h.Jobs.Sign(image)
	check(t, err)
	check(t, h.Share.Publish(t.Context(), share.Images, share.Name{Base: "clean", Pin: pin}, bundle, index))
	check(t, h.Ledger.Save(ledger.Ownership{Pin: pin, Machine: machine}))
	return index.Digest
}

func setUp(t *testing.T, h *hostrig.Host, driver string) {
	plan := ledger.DefaultPlan("one")
	plan.Driver, plan.Made = driver, time.Now()
	plan, err := h.Ledger.GuessBaseline(plan, plan.Made)
	check(t, err)
	h.SetPlan(t, plan)
}

// resetTo resets the machine one, whose runner then comes back and remembers lastRun.
func resetTo(t *testing.T, h *hostrig.Host, lastRun string) error {
	plans, err := h.Ledger.PlansFor("one")
	check(t, err)
	order := job.ResetOrder{Done: plans[0].Driver == ledger.ManualDriver}
	return h.Reset(t.Context(), "one", order, func(p job.ResetProgress) error {
		if p.Stage == job.Returning {
			h.ConnectWith(t, "one", wire.Hello{Slots: 1, LastRun: lastRun})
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
		"run capture-any":               false,
		"run manual":                    false,
		"run manual accept":             true,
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
				h := hostrig.New(t)
				c, lastRun := h.Permissive(t, "one"), ""
				for step := range strings.FieldsSeq(history) {
					time.Sleep(time.Second)
					switch step {
					case "run", "unconfined":
						lastRun = h.QueueAt(t, job.Place{Machine: "one", Unconfined: step == "unconfined"}, job.NoWait)
						c.Deliver(t, c.Start(t))
					case "restore":
						lastRun = ""
					case "capture":
						storeImage(t, h, "one")
					case "capture-other":
						storeImage(t, h, "two")
					case "capture-any":
						storeImage(t, h, "")
					case "build":
						built := []storage.Digest{storeImage(t, h, "one")}
						check(t, h.Ledger.Apply(ledger.Change{Built: built}))
					case "accept":
						h.Accept(t, "one")
					case "gc":
						check(t, h.Ledger.Apply(ledger.Change{Forget: []string{lastRun}}))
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
		h := hostrig.New(t)
		setUp(t, h, "command")
		id, c := h.Queue(t, ""), h.Connect(t, "one")
		c.Deliver(t, c.Start(t))
		h.AlterLedger(t, "UPDATE runs SET record = '[\"damaged\"]'")
		if err := resetTo(t, h, id); err == nil || !strings.Contains(err.Error(), "cannot tell whether it was reset") {
			t.Errorf("the reset ended with %v", err)
		}
	})
}
