package main

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage/share"
)

func scriptsCommand() *cli.Command {
	return &cli.Command{
		Name:        "scripts",
		Usage:       "list the published scripts",
		Description: "  playpen scripts --json",
		Flags:       withJSON(),
		Action: withSetUpHost(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			names, err := s.Client.Share.Names(share.Scripts)
			if err != nil {
				return err
			}
			return console.Scripts(c, names, func(name share.Name) (signing.Verified[job.Script], error) {
				return client.Script(c.Context, s.Client, name)
			})
		}),
	}
}

func unpublishCommand() *cli.Command {
	return &cli.Command{
		Name:        "unpublish",
		Usage:       "remove every version of a published script",
		ArgsUsage:   "NAME",
		Description: "  playpen unpublish report",
		Flags:       withJSON(),
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			name, err := share.ParseName(args[0])
			if err != nil {
				return err
			}
			if name.IsPinned() {
				return console.Usage(c, "unpublish removes all versions; give the name alone, %s", name.Base)
			}
			if err = s.Client.Share.Remove(share.Scripts, name.Base); errors.Is(err, share.ErrNotFound) {
				return fmt.Errorf("no script named %s is published; `playpen scripts` shows what is", name)
			} else if err != nil {
				return err
			}
			return s.Report(map[string]string{"name": name.Base}, "%s is removed", name)
		}),
	}
}
