package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
	"playpen/internal/protocol/text"
	"playpen/provisioning/debian"
)

func buildCommand() *cli.Command {
	return &cli.Command{
		Name:      "build",
		Usage:     "build a bootable Debian image with the runner in it",
		ArgsUsage: "IMAGE",
		Description: "The image boots by BIOS and by UEFI. Without --for it holds no key. Needs Linux.\n\n" +
			"Example:\n  playpen-reimage build --for laptop --package python3-numpy clean",
		Flags: debianFlags(
			&cli.StringFlag{Name: "for", Usage: "add an identity for `MACHINE`, which alone may read the image"},
			&cli.BoolFlag{Name: "allow-unconfined", Usage: "let its runner take jobs that have no sandbox"},
			&cli.StringFlag{
				Name: "size", Usage: "the image has `N` bytes, and grows to fill a larger disk",
				Value: text.Size(debian.DefaultSize),
			},
			&cli.StringFlag{Name: "run", Usage: "run `SCRIPT` as root in the image, inside a virtual machine"},
			&cli.StringSliceFlag{Name: "ssh-key", Usage: "let the key in `FILE.pub` log in as root"},
		),
		Action: withHost(1, 1, build),
	}
}

func build(c *cli.Context, host *client.Client) error {
	if c.IsSet("wifi") && !c.IsSet("for") {
		return console.Usage(c, "--wifi needs --for, since an image for no machine holds no secret")
	}
	system, err := readSystem(c)
	if err != nil {
		return err
	}
	if system.Size, err = text.ParseSize(c.String("size")); err != nil {
		return err
	}
	if c.IsSet("run") {
		if system.Script, err = images.ReadScript(c.String("run")); err != nil {
			return err
		}
	}
	for _, path := range c.StringSlice("ssh-key") {
		keys, err := images.ReadSSHKeys(path)
		if err != nil {
			return err
		}
		system.SSHKeys = append(system.SSHKeys, keys...)
	}
	system.AllowUnconfined = c.Bool("allow-unconfined")
	image, err := images.Build(c.Context, host, console.For(c), c.Args().First(), system)
	if err != nil {
		return err
	}
	return reportStored(c, "built", image)
}
