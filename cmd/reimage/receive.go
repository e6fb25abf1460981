package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/cli/home"
	"playpen/internal/host/api"
	"playpen/internal/host/fleet"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

// captureFrom is capture --from.
func captureFrom(c *cli.Context) error {
	if c.NArg() != 1 || c.IsSet("for") || c.IsSet("keep-free") {
		return console.Usage(c, "--from takes IMAGE alone, with no SOURCE, --for or --keep-free")
	}
	name := c.Args().First()
	timeout, err := text.ParseDuration(c.String("timeout"))
	if err != nil {
		return err
	}
	host, err := home.OpenHost()
	if err != nil {
		return err
	}
	if err := host.Share().CheckNew(share.Images, name); err != nil {
		return err
	}
	machine, err := machineWithStick(host, c.String("from"))
	if err != nil {
		return err
	}
	if err := checkOwner(host, name, machine); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, timeout)
	defer cancel()

	bar := progress.New(c.App.ErrWriter)
	var image summary
	var last wire.CaptureState
	err = api.Socket(host.Socket()).Capture(ctx, machine, func(s wire.CaptureState) {
		if last.ID == "" {
			console.Say(c, "waiting for %s; boot it from its rescue stick, and type capture there", machine)
		}
		if last = s; s.Started {
			bar.Update("receiving", s.Granted, 0)
		}
	}, func(s wire.CaptureState) error {
		sent, err := bucket.Dir(host.Bucket()).Objects(s.ID)
		if err != nil {
			return err
		}
		fill := func(sink provisioning.Sink) (*provisioning.Index, error) {
			return provisioning.Adopt(ctx, sink, sent, s.Index, bar.Update)
		}
		image, err = store(ctx, host, name, machine, sayPast(c, bar), fill)
		if err != nil {
			return fmt.Errorf("what %s sent was not signed: %w", machine, err)
		}
		return nil
	})
	bar.Clear()
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not send its disk within %s; run this again, perhaps with a longer --timeout", machine, text.Duration(timeout))
	} else if err != nil {
		return err
	}
	return reportStored(c, "captured", image)
}

func machineWithStick(host home.Host, name string) (_ string, err error) {
	err = withFleet(host, func(f fleet.Fleet) error {
		if name, err = f.MachineName(name); err != nil {
			return err
		}
		has, err := f.Ledger.HasStick(name)
		if err == nil && !has {
			err = fmt.Errorf("%s has no rescue stick; make one with `playpen-reimage rescue --for %[1]s FILE`", name)
		}
		return err
	})
	return name, err
}
