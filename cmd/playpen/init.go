package main

import (
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/terminal"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:  "init",
		Usage: "set this computer up as a host, with keys and settings",
		Description: "Other machines can connect only if you give --address. Without it, the host listens on this " +
			"computer's loopback address alone.\n\n" +
			"You can run it again. It then changes only the settings that you name, and never replaces a key.\n\n" +
			"  playpen init --address 192.168.1.20",
		Flags: withJSON(
			repeated("address", "the `HOST` name or IP address by which machines reach this computer"),
			option("listen", "the `IP` address to listen on", "all addresses, if --address is given"),
			&cli.IntFlag{
				Name: "port", DefaultText: "7022",
				Usage: "listen for machines on port `N`, and for their uploads on N+1",
			},
			option("from", "restore the host from a `FILE` that `playpen backup` wrote; - reads it from stdin", ""),
			toggle("new-ledger", "replace a lost ledger, the host's database of machines and runs, with an empty one"),
		),
		Action: withSession(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			if c.IsSet("from") {
				return restoreBackup(c, s)
			}
			if c.IsSet("port") && c.Int("port") == 0 {
				return console.Usage(c, "--port must be from 1 to 65534")
			}
			h := s.Client.Home
			network := home.Network{Addresses: c.StringSlice("address"), Listen: c.String("listen"), Port: c.Int("port")}
			config, err := h.Init(network)
			if err != nil {
				return err
			}
			if c.Bool("new-ledger") {
				if err := ledger.Replace(h); err != nil {
					return err
				}
				s.Say("the new ledger is empty; invite each machine again, and remake its image and stick")
			}
			status, err := s.Client.Socket.Status(c.Context)
			switch {
			case err == nil && !status.OnDemand:
				defer s.Say("restart `playpen-serve` for a change to take effect; " +
					"if it is a service, `playpen-serve install` does that")
			case config.LoopbackOnly():
				defer s.Say("only this computer can connect; for other machines, run `playpen init --address HOST`")
			default:
				defer s.Say("next, run `playpen-serve install`, and then `playpen invite NAME`")
			}
			report := map[string]any{"home": h, "addresses": config.Addresses, "listen": config.Listen, "port": config.Port}
			return s.Report(report, "%s is set up; machines connect to %s", h, strings.Join(config.Endpoints(), " or "))
		}),
	}
}
