package main

import (
	"fmt"
	"os/user"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/cli/service"
	"playpen/internal/operator/socket"
)

func installCommand() *cli.Command {
	return &cli.Command{
		Name:  "install",
		Usage: "run the server in the background, as a systemd or launchd service",
		Description: "The service belongs to your user. It starts this program from where it is now, with your " +
			"current $PLAYPEN_HOME and $PATH. Run this command again to restart the service, for example after a " +
			"change of settings.\n\n" +
			"  playpen-serve install",
		Flags:  []cli.Flag{console.JSONFlag()},
		Action: withManager(install),
	}
}

func uninstallCommand() *cli.Command {
	return &cli.Command{
		Name:        "uninstall",
		Usage:       "stop and remove the service, and keep the keys, settings and results",
		Description: "  playpen-serve uninstall",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action: withManager(func(c *cli.Context, m service.Manager) error {
			removed, err := m.Uninstall(c.Context)
			switch {
			case err != nil:
				return err
			case len(removed) == 0:
				return console.Report(c, map[string]any{"removed": []string{}}, "playpen-serve is not installed")
			}
			return console.Report(c, map[string]any{"removed": removed},
				"playpen-serve is stopped, and %s is removed", removed[0])
		}),
	}
}

func withManager(action func(*cli.Context, service.Manager) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if _, err := console.Args(c, 0, 0); err != nil {
			return err
		}
		m, err := service.This().UserManager()
		if err != nil {
			return fmt.Errorf("%w; run `playpen-serve` in a terminal instead", err)
		}
		return action(c, m)
	}
}

func install(c *cli.Context, m service.Manager) error {
	h, err := home.OpenHost()
	if err != nil {
		return err
	}
	file, log, err := service.InstallHost(c.Context, m, h, func() bool {
		status, err := socket.Client(h.Socket()).Status(c.Context)
		return err == nil && !status.OnDemand
	})
	if err != nil {
		return err
	}
	if u, err := user.Current(); err == nil && service.This().StopsAtLogout(u.Username) {
		defer console.Say(c, "it runs while you are logged in; `loginctl enable-linger` has it run from boot")
	}
	return console.Report(c, map[string]any{"files": []string{file}, "log": log},
		"playpen-serve is running as a service; `%s` shows its log, and `playpen-serve uninstall` removes it", log)
}
