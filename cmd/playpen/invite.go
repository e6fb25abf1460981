package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/fleet"
	"playpen/internal/operator/invitation"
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
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "token", Usage: "print only the token, for playpen-runner join, and do not wait"},
			&cli.StringFlag{Name: "expires", Usage: "the invitation lasts for `D`", DefaultText: "1h"},
			&cli.StringFlag{Name: "key", Usage: "admit the key in `FILE.pub` as a reader of /scripts"},
			console.JSONFlag(),
		},
		Action: withHost(1, 1, func(c *cli.Context, o operator, args []string) error {
			f, err := o.fleet()
			if err != nil {
				return err
			}
			config, err := o.home.Config()
			if err != nil {
				return err
			}
			if c.IsSet("key") {
				return admitReader(c, f, config, args[0])
			}
			return invite(c, o, f, config, args[0])
		}),
	}
}

func invite(c *cli.Context, o operator, f fleet.Fleet, config home.HostConfig, name string) error {
	valid, err := text.ParseDuration(cmp.Or(c.String("expires"), "1h"))
	if err != nil {
		return fmt.Errorf("--expires: %w", err)
	}
	config = config.WithSpares()
	card := fleet.Card{Endpoints: config.Endpoints()}
	if card.Signer, err = o.home.PublicKey(home.SigningKey); err != nil {
		return err
	}
	hostKey, err := o.home.SSHKey()
	if err != nil {
		return err
	}
	card.HostKey = hostKey.PublicKey()
	if err := f.CheckFree(name); err != nil {
		return err
	}
	var download *invitation.Download
	if !c.Bool("token") {
		if download, err = offerRunners(c, o, config); err != nil {
			return err
		}
		defer download.Close()
	}
	token, err := f.Invite(name, card, valid)
	if err != nil {
		return err
	}
	report := map[string]any{"name": name, "token": token, "expires": time.Now().Add(valid).Truncate(time.Second)}
	if download == nil {
		return console.Report(c, report, "%s", token)
	}
	defer func() { _ = f.Withdraw(token) }()
	report["line"] = download.Line(config.Addresses, token)
	console.Say(c, "paste this line into a terminal on %s within %s:", name, text.Duration(valid))
	if err := console.Report(c, report, "%s", report["line"]); err != nil {
		return err
	}
	if config.LoopbackOnly() {
		console.Say(c, "only this computer can connect; for another machine, run `playpen init --address HOST`, restart `playpen-serve` and invite it again")
	}
	console.Say(c, "waiting for %s, which must reach ports %d, %d and %d here; Ctrl-C withdraws the invitation", name, config.Port, config.Port+1, download.Port())
	return awaitMachine(c, o, f, download, name, token)
}

func admitReader(c *cli.Context, f fleet.Fleet, config home.HostConfig, name string) error {
	if c.IsSet("token") || c.IsSet("expires") {
		return console.Usage(c, "--key admits a key at once and for good, so --token and --expires do not go with it")
	}
	key, err := storage.ReadFile(c.String("key"), 64<<10)
	if err != nil {
		return fmt.Errorf("%w; give the path of a .pub file", err)
	}
	if err := f.AdmitReader(name, key); err != nil {
		return err
	}
	return console.Report(c, map[string]string{"name": name}, "%s may now read /scripts: sftp -P %d %s", name, config.Port, config.Addresses[0])
}
