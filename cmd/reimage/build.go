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
		Usage:     "build a bootable Debian image that has the runner in it",
		ArgsUsage: "IMAGE",
		Description: "The image has Python and pip, and boots by BIOS, or by UEFI with Secure Boot off. Building " +
			"needs Linux on x86-64.\n\n" +
			"For a real computer, give --for, so that it connects to this host when it boots. For a pool of local VMs, " +
			"leave --for out; the image then holds no key.\n\n" +
			"  playpen-reimage build --for laptop --package python3-numpy clean",
		Flags: debianFlags(
			&cli.StringFlag{Name: "for", Usage: "put a key for `MACHINE` in the image; no other machine may read it"},
			&cli.BoolFlag{Name: "allow-unconfined", Usage: "let the image's runner accept jobs that run with no sandbox"},
			&cli.StringFlag{
				Name: "size", Usage: "the `SIZE` of the image; its file system grows to fill a larger disk",
				Value: text.Size(debian.DefaultSize),
			},
			&cli.StringFlag{Name: "run", Usage: "run `SCRIPT` as root in the image, in a VM, as the last step"},
			&cli.StringSliceFlag{Name: "ssh-key", Usage: "install an SSH server, and let the key in `FILE.pub` log in as root"},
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
