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
		Usage:     "sign a script and store it under a name, to be run later",
		ArgsUsage: "PATH",
		Description: "PATH is a file or a folder. Every machine can read a published script, and so can each SSH " +
			"key that `playpen invite --key` admitted. Run it with `playpen run --published NAME`, or on a machine " +
			"with `playpen-runner run NAME`. The limits, network and packages that you give here are signed with " +
			"it.\n\n" +
			"It prints NAME@sha256:HEX, which names exactly this version.\n\n" +
			"  playpen publish --name report --timeout 1h report/",
		Flags: slices.Concat(
			withJSON(option("name", "the `NAME` to publish under", "taken from PATH")), inputFlags(), sandboxFlags()),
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
