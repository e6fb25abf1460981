package main

import (
	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
	"playpen/internal/protocol/text"
)

func rescueCommand() *cli.Command {
	return &cli.Command{
		Name:      "rescue",
		Usage:     "make a rescue stick, which captures or restores a machine's disk",
		ArgsUsage: "FILE",
		Description: "It writes FILE, a bootable image for you to copy to a USB stick. FILE holds a key for the " +
			"machine, so keep it private. Making it needs Linux on x86-64.\n\n" +
			"  playpen-reimage rescue --for laptop --wifi Home stick.img",
		Flags:  debianFlags(&cli.StringFlag{Name: "for", Usage: "the `MACHINE` that the stick is for (required)"}),
		Action: withHost(1, 1, makeStick),
	}
}

func makeStick(c *cli.Context, host *client.Client) error {
	if !c.IsSet("for") {
		return console.Usage(c, "rescue needs --for MACHINE")
	}
	system, err := readSystem(c)
	if err != nil {
		return err
	}
	stick, err := images.MakeStick(c.Context, host, console.For(c), c.Args().First(), system)
	if err != nil {
		return err
	}
	return console.Report(c, stick,
		"made %s (%s) for %s; write it to a USB stick with `sudo dd if=%s of=/dev/STICK bs=4M conv=fsync`",
		stick.File, text.Size(stick.Size), stick.For, text.Quote(stick.File))
}
