package main

import (
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/backup"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/text"
)

func backupCommand() *cli.Command {
	return &cli.Command{
		Name:      "backup",
		Usage:     "save this host's keys, settings, history, scripts, packages and images",
		ArgsUsage: "FILE",
		Description: "The host can keep running meanwhile. The backup holds every key, so whoever has it can run " +
			"code on your machines. If FILE is -, it goes to stdout.\n\n" +
			"To restore it, use `playpen init --from FILE`.\n\n" +
			"  playpen backup - | age --passphrase >playpen.age",
		Flags: withJSON(toggle("results", "also save the logs and outputs of runs")),
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if args[0] != "-" {
				saved, err := backup.SaveFile(c.Context, s.Client, s.Printer, args[0], c.Bool("results"))
				if err != nil {
					return err
				}
				return s.Report(saved, "saved %s (%s); it holds every key, so keep it private", saved.File, text.Size(saved.Size))
			}
			if console.IsTerminal(s.Stdout) || s.AsJSON {
				return console.Usage(c, "- needs a pipe or a file as standard output, and goes without --json")
			}
			_, err := backup.Save(c.Context, s.Client, s.Printer, s.Stdout, c.Bool("results"))
			return err
		}),
	}
}

// restoreBackup is `playpen init --from`.
func restoreBackup(c *cli.Context, s terminal.Session) error {
	if err := console.Exclusive(c, "from", "address", "listen", "port", "new-ledger"); err != nil {
		return err
	}
	from := c.App.Reader
	if path := c.String("from"); path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		from = f
	}
	restored, err := backup.Restore(c.Context, s.Client.Home, from)
	if err != nil {
		return err
	}
	defer s.Say("this host does not know the keys that were made since: a machine that has been reset since then needs " +
		"`playpen-reimage reset NAME`, one that has joined since needs `playpen invite` (with --replace if it is listed), " +
		"and a newer image or stick must be made again")
	for _, name := range restored.Suspect {
		defer s.Say("%s may have run an unconfined job since, so until it is reset it takes only jobs that name it", name)
	}
	defer s.Say("next, stop the old host for good, and run `playpen-serve install` and `playpen doctor` here")
	if s.AsJSON {
		return s.JSON(restored)
	}
	s.Say("%s is as it was at %s; open invitations are void, and %s that had not finished became lost",
		s.Client.Home, restored.Made.Local().Format(time.DateTime), text.Count(len(restored.Lost), "run"))
	s.Say("these keys are admitted; if you have revoked one since, run `playpen revoke NAME` before you start the host")
	return console.List(c, restored.Keys, "there are none", "NAME\tKIND\tKEY", func(k backup.Key) []string {
		return []string{k.Name, k.Kind, k.Fingerprint}
	})
}
