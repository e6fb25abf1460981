package images

import (
	"context"
	"fmt"
	"strings"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/storage/share"
)

// Give lets the rescue system of a machine, and of no other, read one version of an image. Unless confirm is nil,
// it must return nil before the image is taken from a machine that is still there.
func Give(
	ctx context.Context, c *client.Client, out console.Printer, name, machine string, confirm func() error,
) (given ledger.Ownership, _ error) {
	image, _, err := catalog.Open(catalog.Local{Host: c.Home}, name)
	if err != nil {
		return given, err
	}
	l, err := c.Ledger()
	if err != nil {
		return given, err
	}
	if machine, err = l.Members.MachineName(machine); err != nil {
		return given, err
	}
	credentials, err := l.Members.CredentialsOf(machine)
	if err == nil && credentials == (ledger.Credentials{}) {
		err = fmt.Errorf("there is no machine named %s; see `playpen machines`, or make its rescue stick first", machine)
	}
	if err != nil {
		return given, err
	}
	owner, err := l.OwnerOf(image.Pin(), image.Predicate().For)
	if err != nil {
		return given, err
	}
	if owner != "" && !strings.EqualFold(owner, machine) && confirm != nil {
		out.Say("about to take %s from %s; any key of that machine in it can then be read by %s", name, owner, machine)
		if err := confirm(); err != nil {
			return given, err
		}
	}
	given = ledger.Ownership{Pin: image.Pin(), Machine: machine}
	return given, c.Apply(ctx, ledger.Change{Owners: []ledger.Ownership{given}})
}

// NameOwners makes each image be for the machine that it belongs to now, which may not be the one it was signed for.
func NameOwners(c *client.Client, images []catalog.Summary) error {
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	for i, image := range images {
		if pinned, err := share.ParseName(image.Pinned); err == nil {
			if images[i].For, err = l.OwnerOf(pinned.Pin, image.For); err != nil {
				return err
			}
		}
	}
	return nil
}
