package main

import (
	"path/filepath"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/storage/share"
)

func publishCommand() *cli.Command {
	return &cli.Command{
		Name:        "publish",
		Usage:       "sign a file or folder, and serve it read-only to every machine and reader",
		ArgsUsage:   "PATH",
		Description: "Prints NAME@sha256:HEX, which pins this version.\n\n  playpen publish --name report --timeout 1h report/",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "name", Usage: "the `NAME` to publish under", DefaultText: "that of PATH"},
			console.JSONFlag(),
		}, programFlags()...),
		Before: console.ShowTransfers,
		Action: withHost(1, 1, func(c *cli.Context, o operator, args []string) error {
			name := c.String("name")
			if !c.IsSet("name") {
				whole, _ := filepath.Abs(args[0])
				if name = share.NameFor(filepath.Base(whole)); name == "" {
					return console.Usage(c, "%s gives no name to publish under; add --name NAME", args[0])
				}
			}
			release, err := holdShare(c, o.home)
			if err != nil {
				return err
			}
			defer release()
			in, err := readInput(c, o.home)
			if err != nil {
				return err
			}
			p, err := client.NewPack(c.Context, in)
			if err != nil {
				return err
			}
			if err := readSandbox(c, o, p); err != nil {
				return err
			}
			sayNotes(c, p)
			signer, err := o.home.Signer(home.SigningKey)
			if err != nil {
				return err
			}
			pinned, err := o.Publish(c.Context, signer, p, name)
			if err != nil {
				return err
			}
			return console.Report(c, console.NewScript(pinned, p.Program), "%s", pinned)
		}),
	}
}
