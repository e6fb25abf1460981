package main

import (
	"os"
	"os/exec"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console/progress"
	"playpen/internal/machine/rescue"
	"playpen/provisioning/debian"
)

// menuCommand is what a rescue stick runs on its consoles.
func menuCommand() *cli.Command {
	return &cli.Command{
		Name:   "menu",
		Hidden: true,
		Flags:  []cli.Flag{hostFlag()},
		Action: func(c *cli.Context) error {
			id, err := identity(c)
			if err != nil {
				return err
			}
			self, err := os.Executable()
			if err != nil {
				return err
			}
			bar := progress.New(c.App.Writer)
			menu := rescue.Menu{
				Identity: id, In: c.App.Reader, Out: c.App.Writer, Bar: bar,
				Disks: func() ([]rescue.Disk, error) { return rescue.Disks(os.DirFS("/sys"), debian.StickLabel) },
				Self:  self,
				Run: func(program string, args ...string) error {
					cmd := exec.Command(program, args...)
					cmd.Stdin, cmd.Stdout, cmd.Stderr = c.App.Reader, c.App.Writer, c.App.ErrWriter
					return cmd.Run()
				},
			}
			menu.Serve(c.Context)
			return nil
		},
	}
}
