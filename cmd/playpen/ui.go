package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/operator/web"
)

func uiCommand() *cli.Command {
	return &cli.Command{
		Name:  "ui",
		Usage: "see runs, plots, workspaces and machines in your browser",
		Description: "It serves a web page to this computer only, prints its address, and opens it in a browser. " +
			"The address holds a secret token, so do not share it. Press Ctrl-C to stop.\n\n" +
			"The page can cancel a run, stop a workspace and reset a machine, but it cannot start code.\n\n" +
			"  playpen ui",
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "port", Usage: "listen on port `N`", DefaultText: "a free one"},
			toggle("no-open", "do not open a browser"),
		},
		Action: withSession(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			if port := c.Int("port"); port < 0 || port > 65535 {
				return console.Usage(c, "--port must be from 1 to 65535")
			}
			site, err := web.Listen(s.Client, c.Int("port"))
			if err != nil {
				return err
			}
			if err := s.Print("%s", site.Address()); err != nil {
				return err
			}
			if !c.Bool("no-open") {
				go func() {
					if err := site.OpenBrowser(); err != nil {
						s.Say("cannot start a browser (%v); open that address yourself", err)
					}
				}()
			}
			return site.Serve(c.Context)
		}),
	}
}
