package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage/share"
)

// listPackages describes the packages with those names, or all of their kind.
func listPackages[T job.Package, Row any](c *cli.Context, o operator, names []string, describe func(signing.Verified[T]) (Row, error)) (rows []Row, err error) {
	if len(names) == 0 {
		if names, err = o.Share.Names((*new(T)).Kind()); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		v, err := client.Package[T](c.Context, o.Client, name)
		if err != nil {
			return nil, err
		}
		row, err := describe(v)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// publishPackage signs p, and returns it as it will be read.
func publishPackage[T job.Package](c *cli.Context, o operator, p T) (v signing.Verified[T], _ error) {
	signer, err := o.home.Signer(home.SigningKey)
	if err != nil {
		return v, err
	}
	pinned, err := o.PublishPackage(c.Context, signer, p)
	if err != nil {
		return v, err
	}
	return client.Package[T](c.Context, o.Client, pinned.String())
}

// newPackageHost returns the host for a new package of that name. Like --local, it needs no `init`.
func newPackageHost(kind share.Kind, name string) (operator, error) {
	h, err := home.FindHost()
	if err != nil {
		return operator{}, err
	}
	if err = h.Share().CheckNew(kind, name); err == nil && !h.Exists() {
		_, err = h.Init(home.Network{})
	}
	return newOperator(h), err
}

// lockPackages waits until no other command is changing a package of that kind.
func lockPackages(c *cli.Context, o operator, kind share.Kind) (unlock func(), _ error) {
	return o.Share.Lock(c.Context, kind, func() { console.Say(c, "waiting for another `playpen %s` to finish", kind) })
}

func removePackageCommand(kind share.Kind) *cli.Command {
	return &cli.Command{
		Name:        "remove",
		Usage:       "withdraw every version of one",
		ArgsUsage:   "NAME",
		Description: "  playpen " + string(kind) + " remove sci",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withHost(1, 1, func(c *cli.Context, o operator, args []string) error {
			// An add that is under way would otherwise bring back all that was removed.
			unlock, err := lockPackages(c, o, kind)
			if err != nil {
				return err
			}
			defer unlock()
			if err := o.Share.Remove(kind, args[0]); errors.Is(err, share.ErrNotFound) {
				return fmt.Errorf("%w; `playpen %s list` shows what is", err, kind)
			} else if err != nil {
				return err
			}
			return console.Report(c, map[string]string{"name": args[0]}, "%s is removed", args[0])
		}),
	}
}
