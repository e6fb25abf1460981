package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/protocol/text"
	"playpen/provisioning/debian"
	"playpen/storage"
)

// debianFlags are those that build and rescue share.
func debianFlags(more ...cli.Flag) []cli.Flag {
	return append(more,
		&cli.StringFlag{Name: "wifi", Usage: "join the network `SSID`; its password is asked for, or read from standard input"},
		&cli.StringSliceFlag{Name: "package", Usage: "also install the Debian package `NAME`"},
		&cli.StringSliceFlag{Name: "file", Usage: "add a file or a folder, given as `PATH:DEST`"},
		&cli.StringFlag{Name: "suite", Usage: "the Debian release `NAME`", Value: debian.DefaultSuite},
		&cli.StringFlag{Name: "mirror", Usage: "fetch packages from `URL`", DefaultText: "Debian's own"},
		&cli.StringFlag{Name: "cache", Usage: "keep the installed packages in `DIR`, and use them again"},
		console.JSONFlag(),
	)
}

// debianOptions reads debianFlags, for a disk that holds that one of Playpen's programs.
func debianOptions(c *cli.Context, program string) (debian.Options, error) {
	o := debian.Options{
		Suite: c.String("suite"), Mirror: c.String("mirror"), Cache: c.String("cache"), Hostname: c.String("for"),
		Stage: func(stage string) { console.Say(c, "%s", stage) },
	}
	if err := debian.Supported(); err != nil {
		return o, err
	}
	for _, names := range c.StringSlice("package") {
		o.Packages = append(o.Packages, strings.Split(names, ",")...)
	}
	path, err := home.LinuxProgram(program, "amd64")
	if err != nil {
		return o, err
	}
	binary, err := os.ReadFile(path)
	if err != nil {
		return o, err
	}
	o.Files = []debian.File{{Path: "/usr/local/bin/" + program, Data: binary, Mode: 0o755}}
	for _, arg := range c.StringSlice("file") {
		at := strings.LastIndex(arg, ":/")
		if at < 1 {
			return o, console.Usage(c, "--file %s does not say where it goes; write it like notes.txt:/opt/notes.txt", arg)
		}
		o.Files = append(o.Files, debian.File{From: arg[:at], Path: arg[at+1:]})
	}
	if c.IsSet("wifi") {
		o.WiFi = &debian.WiFi{SSID: c.String("wifi")}
		o.WiFi.Password, err = wifiPassword(c)
	}
	return o, err
}

func wifiPassword(c *cli.Context) (string, error) {
	read := func() ([]byte, error) {
		data, err := io.ReadAll(io.LimitReader(c.App.Reader, 1024))
		if err == nil && len(data) == 0 {
			err = errors.New("standard input holds no Wi-Fi password; give it there, or an empty line for an open network")
		}
		return data, err
	}
	if f, ok := c.App.Reader.(*os.File); ok && isTerminal(f) {
		state, err := term.GetState(int(f.Fd()))
		if err != nil {
			return "", err
		}
		defer func() { _ = term.Restore(int(f.Fd()), state) }() // An interrupt would leave the echo off.
		fmt.Fprintf(c.App.ErrWriter, "Password of %s (none for an open network): ", text.Line(c.String("wifi")))
		defer fmt.Fprintln(c.App.ErrWriter)
		read = func() ([]byte, error) { return term.ReadPassword(int(f.Fd())) }
	}
	var data []byte
	done := make(chan error, 1)
	go func() {
		var err error
		data, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		data, _ = text.Mend(data)
		return strings.TrimSuffix(string(data), "\n"), err
	case <-c.Done():
		return "", c.Err()
	}
}

// withDisk builds a disk in a private folder of the host, and removes it after use.
func withDisk(ctx context.Context, host home.Host, o debian.Options, use func(path string) error) error {
	dir, lock, err := newBuildDir(ctx, host)
	if err != nil {
		return err
	}
	defer lock.Close()
	defer func() { _ = os.RemoveAll(dir) }()
	path, err := debian.Build(ctx, dir, o)
	if err != nil {
		return err
	}
	return use(path)
}

// newBuildDir returns a folder whose lock tells gc that it is in use.
func newBuildDir(ctx context.Context, host home.Host) (dir string, lock io.Closer, _ error) {
	release, err := host.Share().Hold(ctx)
	if err != nil {
		return "", nil, err
	}
	defer release()
	if dir, err = os.MkdirTemp(string(host), "build-"); err == nil {
		lock, err = storage.TryLock(dir)
	}
	return dir, lock, err
}
