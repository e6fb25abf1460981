package main

import (
	"crypto/ed25519"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/machine/uplink"
	"playpen/internal/operator/images"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/debian"
)

// debianFlags are those that build and rescue share.
func debianFlags(more ...cli.Flag) []cli.Flag {
	return append(more,
		&cli.StringFlag{
			Name: "wifi", Usage: "join the Wi-Fi network `SSID`; its password is asked for, or read from stdin",
		},
		&cli.StringSliceFlag{Name: "package", Usage: "also install the Debian package `NAME`"},
		&cli.StringSliceFlag{Name: "file", Usage: "add a file or a folder, given as `PATH:DEST` with an absolute DEST"},
		&cli.StringFlag{Name: "suite", Usage: "use the Debian release `NAME`", Value: debian.DefaultSuite},
		&cli.StringFlag{Name: "mirror", Usage: "fetch packages from `URL`", DefaultText: "Debian's own"},
		&cli.StringFlag{Name: "cache", Usage: "keep the installed packages in `DIR`, to speed up later builds"},
		console.JSONFlag(),
	)
}

// readSystem reads debianFlags and --for.
func readSystem(c *cli.Context) (images.System, error) {
	s := images.System{Stdin: c.App.Reader, For: forMachine(c), NewIdentity: newIdentity}
	s.Suite, s.Mirror, s.Cache = c.String("suite"), c.String("mirror"), c.String("cache")
	for _, names := range c.StringSlice("package") {
		s.Packages = append(s.Packages, strings.Split(names, ",")...)
	}
	for _, arg := range c.StringSlice("file") {
		at := strings.LastIndex(arg, ":/")
		if at < 1 {
			return s, console.Usage(c, "--file %s does not say where it goes; write it like notes.txt:/opt/notes.txt", arg)
		}
		s.Files = append(s.Files, debian.File{From: arg[:at], Path: arg[at+1:]})
	}
	if c.IsSet("wifi") {
		s.WiFi = &debian.WiFi{SSID: c.String("wifi")}
	}
	return s, nil
}

func newIdentity(name string, host wire.Card) (any, ed25519.PublicKey, error) {
	return uplink.NewIdentity(name, host.Endpoints, host.HostKey, host.Signer)
}
