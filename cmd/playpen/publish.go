package main

import (
	"path/filepath"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/refusal"
	"playpen/storage/share"
)

func publishCommand() *cli.Command {
	return &cli.Command{
		Name:      "publish",
		Usage:     "sign a file or folder, and serve it read-only to every machine and reader",
		ArgsUsage: "PATH",
		Description: "Prints NAME@sha256:HEX, which pins this version.\n\n" +
			"  playpen publish --name report --timeout 1h report/",
		Flags: slices.Concat(
			withJSON(option("name", "the `NAME` to publish under", "that of PATH")), inputFlags(), sandboxFlags()),
		Before: console.ShowTransfers,
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			name := c.String("name")
			if !c.IsSet("name") {
				whole, _ := filepath.Abs(args[0])
				if name = share.NameFor(filepath.Base(whole)); name == "" {
					return console.Usage(c, "%s gives no name to publish under; add --name NAME", args[0])
				}
			}
			r, err := readRequest(c)
			if err != nil {
				return err
			}
			script, err := client.Publish(c.Context, s.Client, r, name)
			if refusal.Is(err, refusal.BadSetting) {
				return console.Usage(c, "%v", err)
			} else if err != nil {
				return err
			}
			s.SayNotes(script.Notes)
			return s.Report(console.NewScript(script.Pinned, script.Program), "%s", script.Pinned)
		}),
	}
}
