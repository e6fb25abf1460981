package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/machine/rescue"
)

func hostFlag() cli.Flag {
	return &cli.StringFlag{
		Name: "host", Usage: "on a rescue stick, reach the host at another address, `HOST[:PORT]`",
	}
}

// withCatalog makes the action of a verb that reads images and takes that many arguments. The images are this
// computer's own, unless it is a machine and no host.
func withCatalog(args int, action func(*cli.Context, catalog.Catalog) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if _, err := console.Args(c, args, args); err != nil {
			return err
		}
		host, err := home.FindHost()
		isHost := err == nil && host.Exists()
		if c.IsSet("host") || !isHost && rescue.HasJoined() {
			link, err := rescue.DialHost(c.Context, c.String("host"))
			if err != nil {
				return err
			}
			defer link.Close()
			return action(c, link)
		}
		if err != nil {
			return err
		}
		if isHost { // The hold lets an image that is removed meanwhile be read to its end.
			release, err := host.Share().Hold(c.Context)
			if err != nil {
				return err
			}
			defer release()
		}
		return action(c, catalog.Local{Host: host})
	}
}
