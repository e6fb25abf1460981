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
		Usage:       "list the signing keys, or replace the current one",
		Description: "  playpen keys\n  playpen keys rotate --key cosign.key",
		Flags:       withJSON(),
		Action:      withSetUpHost(0, 0, listKeys),
		Subcommands: []*cli.Command{{
			Name:  "rotate",
			Usage: "replace the signing key, and sign all that is published with the new one",
			Description: "Stop playpen-serve first. The old key names the new one, so machines follow by themselves.\n" +
				"A key's password is asked for, or read from $" + home.PasswordVariable + ", and for the new key\n" +
				"from $" + home.NewPasswordVariable + " first.\n\n  playpen keys rotate --key cosign.key",
			Flags: withJSON(
				option("key", "use the private key in `FILE`, which may have a password", "a new one"),
				toggle("lost", "the old key or its password is lost; every machine must then be invited again or get a new image"),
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
