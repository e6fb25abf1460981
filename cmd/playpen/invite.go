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
		Usage:     "add a machine, or let an SSH key read the published scripts",
		ArgsUsage: "NAME",
		Description: "It prints a line to paste into a terminal on the machine, and waits until the machine is " +
			"ready for jobs. That line downloads playpen-runner from this computer, checks it, joins the host under " +
			"NAME, and installs the runner as a service. An invitation works once, and playpen-serve must be " +
			"running.\n\n" +
			"A NAME has up to 64 letters, digits, dots, hyphens and underscores.\n\n" +
			"  playpen invite laptop\n" +
			"  playpen invite --key ~/.ssh/id_ed25519.pub me",
		Flags: withJSON(
			toggle("token", "print only a token for `playpen-runner join`, and do not wait"),
			toggle("replace",
				"invite a machine that has joined before, for example after a reinstall; it "+
					"keeps its driver, reset policy, images and history"),
			option("expires", "let the invitation expire after `DURATION`", "1h"),
			option("key", "instead of adding a machine, let the SSH key in `FILE.pub` read the published scripts over SFTP",
				""),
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
		return console.Usage(c, "--key needs no invitation, so it does not go with --token, --expires or --replace")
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
