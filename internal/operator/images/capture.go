package images

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
)

// A Source is a disk to capture.
type Source struct {
	// Path is a disk, an image file, or "-" for Stdin.
	Path  string
	Stdin io.Reader
	// For, if set, names the only machine that may read the image.
	For *string
	// KeepFree stores free space too.
	KeepFree bool
}

// Capture stores and signs a disk of this computer as an image.
func Capture(
	ctx context.Context, c *client.Client, out console.Printer, name string, source Source,
) (catalog.Summary, error) {
	image, err := prepare(c, out, name)
	if err == nil && source.For != nil {
		image.machine, err = machineName(c, *source.For)
	}
	if err != nil {
		return catalog.Summary{}, err
	}
	stored, err := image.store(ctx, func(sink provisioning.Sink) (*provisioning.Index, error) {
		return provisioning.Capture(ctx, sink, source.Path, provisioning.CaptureOptions{
			Stdin: source.Stdin, TempDir: string(c.Home), Progress: image.bar.Update, KeepFree: source.KeepFree,
			Whole: func(where, why string) { image.say("capturing all of %s: %s", where, why) },
		})
	})
	if err != nil || image.machine == "" {
		return stored, err
	}
	return stored, image.makeKeyGolden(ctx)
}

// makeKeyGolden is for an image that holds what is on its machine's disk, and so that machine's present key.
func (n *newImage) makeKeyGolden(ctx context.Context) error {
	replaced, err := fleet.MakeGolden(ctx, n.client, n.machine, ledger.Change{})
	if replaced != "" {
		n.say("%s capture it again, as a system that is restored from this image may be refused", replaced)
	}
	return err
}

// Receive waits for the rescue stick of a machine to send its disk, and signs that as an image for the machine.
func Receive(
	ctx context.Context, c *client.Client, out console.Printer, name, machine string, timeout time.Duration,
) (stored catalog.Summary, _ error) {
	if err := c.Home.CheckSetUp(); err != nil {
		return stored, err
	}
	image, err := prepare(c, out, name)
	if err != nil {
		return stored, err
	}
	if machine, err = machineWithStick(c, machine); err != nil {
		return stored, err
	}
	if err := checkOwner(c, name, machine); err != nil { // Better now than after hours of sending.
		return stored, err
	}
	image.machine = machine
	if err := image.replaceExposedKey(ctx); err != nil {
		return stored, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer image.bar.Clear()

	announced := false
	watch := func(s wire.CaptureState) {
		if !announced {
			out.Say("waiting for %s; boot it from its rescue stick, and type capture there", machine)
		}
		announced = s.ID != ""
		if s.Started {
			image.bar.Update("receiving", s.Granted, 0)
		}
	}
	err = c.Socket.Capture(ctx, machine, watch, func(s wire.CaptureState) error {
		sent, err := c.Bucket.Dir.Objects(s.ID)
		if err != nil {
			return err
		}
		stored, err = image.store(ctx, func(sink provisioning.Sink) (*provisioning.Index, error) {
			return provisioning.Adopt(ctx, sink, sent, s.Index, image.bar.Update)
		})
		if err != nil {
			return fmt.Errorf("what %s sent was not signed: %w", machine, err)
		}
		return nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s did not send its disk within %s; run this again, perhaps with a longer --timeout",
			machine, text.Duration(timeout))
	}
	if err != nil {
		return stored, err
	}
	return stored, image.makeKeyGolden(context.WithoutCancel(ctx))
}

// replaceExposedKey sees that no key which an unconfined job may have copied goes into the image unnoticed.
func (n *newImage) replaceExposedKey(ctx context.Context) error {
	l, err := n.client.Ledger()
	if err != nil {
		return err
	}
	keys, err := l.Members.KeysOf(n.machine)
	if err != nil || !keys.Exposed {
		return err
	}
	replaced, err := fleet.MakeGolden(ctx, n.client, n.machine, ledger.Change{})
	if err != nil {
		return err
	}
	after, err := l.Members.KeysOf(n.machine)
	if after.Outgoing > 0 {
		return fmt.Errorf("%s repeat this command; to keep a copy of the disk as it is, repeat it now", replaced)
	}
	n.say("%s shut it down for the capture", replaced)
	return err
}

// machineWithStick is machineName for a machine that must have a rescue stick.
func machineWithStick(c *client.Client, name string) (string, error) {
	l, err := c.Ledger()
	if err != nil {
		return "", err
	}
	if name, err = l.Members.MachineName(name); err != nil {
		return "", err
	}
	credentials, err := l.Members.CredentialsOf(name)
	if err == nil && credentials.Sticks == 0 {
		err = fmt.Errorf("%s has no rescue stick; make one with `playpen-reimage rescue --for %[1]s FILE`", name)
	}
	return name, err
}
