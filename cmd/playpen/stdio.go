package main

import (
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/operator/stdio"
	"playpen/internal/operator/terminal"
)

func stdioCommand() *cli.Command {
	return &cli.Command{
		Name:   "stdio",
		Usage:  "serve the Python package",
		Hidden: true,
		Action: withSession(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			return stdio.Serve(c.Context, s.Client.Home, os.Stdin, os.Stdout)
		}),
	}
}
