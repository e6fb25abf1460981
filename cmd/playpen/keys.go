package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/keys"
	"playpen/internal/operator/terminal"
)

func keysCommand() *cli.Command {
	return &cli.Command{
		Name:        "keys",
		Usage:       "list the keys that sign jobs and receipts, or replace the signing key",
		Description: "  playpen keys\n  playpen keys rotate --key cosign.key",
		Flags:       withJSON(),
		Action:      withSetUpHost(0, 0, listKeys),
		Subcommands: []*cli.Command{{
			Name:  "rotate",
			Usage: "replace the signing key, and sign everything published with the new one",
			Description: "Stop playpen-serve first. The old key signs a statement that names the new one, so machines " +
				"switch to it by themselves.\n\n" +
				"If a key has a password, it is read from $" + home.PasswordVariable + " or asked for. " +
				"For the new key, $" + home.NewPasswordVariable + " is tried first.\n\n" +
				"  playpen keys rotate --key cosign.key",
			Flags: withJSON(
				option("key", "use the private key in `FILE`, which may have a password", "a new one"),
				toggle("lost", "do without the old key, because it or its password is lost; every machine "+
					"must then be invited again or get a new image"),
			),
			Action: withSetUpHost(0, 0, rotateKey),
		}},
	}
}

func listKeys(c *cli.Context, s terminal.Session, _ []string) error {
	all, err := keys.List(s.Client.Home)
	if err != nil {
		return err
	}
	yesNo := map[bool]string{true: "yes", false: "no"}
	return console.List(c, all, "", "KEY\tFINGERPRINT\tPASSWORD\tPUBLIC HALF", func(k keys.Key) []string {
		return []string{k.Name, k.Fingerprint[:12], yesNo[k.Encrypted], k.PublicKey}
	})
}

func rotateKey(c *cli.Context, s terminal.Session, _ []string) error {
	if c.IsSet("key") && c.String("key") == "" {
		return console.Usage(c, "--key needs a file")
	}
	return keys.Rotate(c.Context, s.Client, s.Printer, c.String("key"), c.Bool("lost"))
}
