package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/operator/packages"
	"playpen/internal/operator/terminal"
	"playpen/storage/share"
)

func packagesOf(s terminal.Session) packages.Store {
	return packages.Store{Client: s.Client, Say: s.Say}
}

// removePackageCommand returns the verb that removes one of a kind, which its help calls noun.
func removePackageCommand(kind share.Kind, noun string) *cli.Command {
	return &cli.Command{
		Name:        "remove",
		Usage:       "remove every version of a " + noun,
		ArgsUsage:   "NAME",
		Description: "  playpen " + string(kind) + " remove sci",
		Flags:       withJSON(),
		Action: withSetUpHost(1, 1, func(c *cli.Context, s terminal.Session, args []string) error {
			if err := packagesOf(s).Remove(c.Context, kind, args[0]); err != nil {
				return err
			}
			return s.Report(map[string]string{"name": args[0]}, "%s is removed", args[0])
		}),
	}
}
