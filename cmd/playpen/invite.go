package main

import (
	"cmp"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/fleet"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

func inviteCommand() *cli.Command {
	return &cli.Command{
		Name:      "invite",
		Usage:     "let a machine join, or an SSH key read the published scripts",
		ArgsUsage: "NAME",
		Description: "Prints a line to paste on the machine, and waits until that is ready. The line fetches the runner\n" +
			"from here, checks it, joins, and installs the service. An invitation works once.\n\n" +
			"  playpen invite laptop\n  playpen invite --key ~/.ssh/id_ed25519.pub me",
		Flags: withJSON(
			toggle("token", "print only the token, for playpen-runner join, and do not wait"),
			toggle("replace", "invite a known machine again; it keeps its driver, policy, images and history"),
			option("expires", "the invitation lasts for `D`", "1h"),
			option("key", "admit the key in `FILE.pub` as a reader of /scripts", ""),
		),
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if c.IsSet("key") {
				return admitReader(c, s, args[0])
			}
			valid, err := text.ParseDuration(cmp.Or(c.String("expires"), "1h"))
			if err != nil {
				return fmt.Errorf("--expires: %w", err)
			}
			guest := fleet.Guest{Name: args[0], Valid: valid, Replace: c.Bool("replace")}
			if !c.Bool("token") {
				return fleet.InviteAndWait(c.Context, s.Client, s.Printer, guest)
			}
			invitation, err := fleet.Invite(c.Context, s.Client, guest)
			if err != nil {
				return err
			}
			return s.Report(invitation, "%s", invitation.Token)
		}),
	}
}

func admitReader(c *cli.Context, s terminal.Session, name string) error {
	if c.IsSet("token") || c.IsSet("expires") || c.IsSet("replace") {
		return console.Usage(c, "--key admits a key at once and for good, so it goes with no other flag")
	}
	config, err := s.Client.Home.Config()
	if err != nil {
		return err
	}
	key, err := storage.ReadFile(c.String("key"), 64<<10)
	if err != nil {
		return fmt.Errorf("%w; give the path of a .pub file", err)
	}
	if err := fleet.AdmitReader(c.Context, s.Client, name, key); err != nil {
		return err
	}
	return s.Report(map[string]string{"name": name},
		"%s may now read /scripts: sftp -P %d %s", name, config.Port, config.Addresses[0])
}
