package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"playpen/internal/cli/catalog"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
	"playpen/provisioning/drivers"
	"playpen/storage"
)

const (
	driverTimeout = 30 * time.Second
	// jobTimeout is how long doctor waits for its own job, which may be queued behind others.
	jobTimeout = 2 * time.Minute
)

// checkDriver sees that the next reset of a machine would find all that it needs.
func (d *doctor) checkDriver(ctx context.Context, check string, m fleet.Machine) {
	again := "run `playpen-reimage setup --driver " + m.Driver + " … " + cmp.Or(m.Pool, m.Name) + "` again"
	if err := d.examineDriver(ctx, m); err != nil {
		d.passes(check, fmt.Errorf("its next reset would fail: %w", err), again)
	} else if m.Driver != ledger.ManualDriver {
		d.ok(check, "its %s driver has all that it needs", m.Driver)
	}
}

func (d *doctor) examineDriver(ctx context.Context, m fleet.Machine) error {
	chosen := drivers.Find(m.Driver)
	if chosen == nil {
		return fmt.Errorf("there is no driver %q; upgrade Playpen here", m.Driver)
	}
	openImage := func(name string) (catalog.Image, storage.Source, error) {
		return catalog.Open(catalog.Local{Host: d.Home}, name)
	}
	l, err := d.Ledger()
	if err != nil {
		return err
	}
	restore, err := l.RestoreOf(m.Name)
	if err == nil && restore.Image != "" && m.Driver == ledger.NetbootDriver {
		var image catalog.Image
		if image, _, err = openImage(restore.Image); err == nil {
			if owner, _ := l.OwnerOf(image.Pin(), image.Predicate().For); !strings.EqualFold(owner, m.Name) {
				err = fmt.Errorf("the image %s is no longer for it", restore.Image)
			}
		}
	}
	if err != nil {
		return err
	}
	config, _ := d.Home.Config() // Another check reports its faults.
	ctx, cancel := context.WithTimeout(ctx, driverTimeout)
	defer cancel()
	return chosen.Examine(ctx, driver.Machine{
		Name: m.Name, Settings: m.Plan.Settings, Dir: d.Home.Netboot(), Config: config, OpenImage: openImage,
	})
}

// checkJob has a machine run a job that prints a word and returns a file.
func (d *doctor) checkJob(ctx context.Context, check string, m fleet.Machine) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	began := time.Now()
	// The file is too large to go with the report, so that the way to the bucket is tried.
	script := fmt.Sprintf("#!/bin/sh\necho well\nhead -c %d /dev/zero >result\n", wire.MaxWholeReport+1)
	report, err := d.Probe(ctx, client.Request{
		Input:  client.Input{Target: "-", Stdin: strings.NewReader(script)},
		Policy: client.Policy{On: m.Name, Timeout: "1m", Wheels: job.NoWheels},
	}, func(string) {})
	switch {
	case ctx.Err() != nil && m.State == job.Busy:
		d.add(warning, check, "run this again when it is idle", "it was too busy to run a job")
	case err == nil && (report.Stdout != "well\n" || len(report.Outputs) != 1):
		d.add(faulty, check, "run `playpen-reimage reset "+m.Name+"`, which erases its workspaces",
			"its job gave a wrong result; see `playpen show %s`", report.ID)
	case err != nil:
		d.passes(check, fmt.Errorf("it did not run a job: %w", err), m.SandboxStep())
	default:
		d.ok(check, "it ran a job in %s", text.Duration(time.Since(began).Round(time.Millisecond)))
	}
}
