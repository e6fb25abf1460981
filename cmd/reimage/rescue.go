package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

func rescueCommand() *cli.Command {
	return &cli.Command{
		Name:      "rescue",
		Usage:     "make a bootable USB image that captures or restores a machine",
		ArgsUsage: "FILE",
		Description: "FILE holds a key of the machine, so keep it to yourself. Needs Linux.\n\n" +
			"Example:\n  playpen-reimage rescue --for laptop --wifi Home stick.img",
		Flags:  debianFlags(&cli.StringFlag{Name: "for", Usage: "the `MACHINE` that the stick is for"}),
		Action: makeStick,
	}
}

func makeStick(c *cli.Context) error {
	args, err := console.Args(c, 1, 1)
	if err != nil {
		return err
	}
	if !c.IsSet("for") {
		return console.Usage(c, "rescue needs --for MACHINE")
	}
	file := args[0]
	if err := checkNewFile(file); err != nil {
		return err
	}
	o, err := debianOptions(c, "playpen-reimage")
	if err != nil {
		return err
	}
	host, err := home.OpenHost()
	if err != nil {
		return err
	}
	key, err := issueKey(host, c.String("for"))
	if err != nil {
		return err
	}
	o.Rescue, o.Files = true, append(o.Files, key.file)
	return withDisk(c.Context, host, o, func(path string) error {
		disk, err := os.Open(path)
		if err != nil {
			return err
		}
		defer disk.Close()
		var size int64
		draft, err := storage.NewDraft(file, 0o600, func(w io.Writer) (err error) {
			size, err = io.Copy(w, disk)
			return err
		})
		if err != nil {
			return err
		}
		defer draft.Discard()
		if err := key.enrol(host, true); err != nil {
			return err
		}
		if err := storage.Commit(draft); err != nil {
			return err
		}
		return console.Report(c, map[string]any{"file": file, "for": key.machine, "size": size},
			"made %s (%s) for %s; write it to a USB stick with `sudo dd if=%s of=/dev/STICK bs=4M conv=fsync`", file, text.Size(size), key.machine, text.Quote(file))
	})
}

func checkNewFile(path string) error {
	switch _, err := os.Lstat(path); {
	case err == nil:
		return fmt.Errorf("%s exists; name a new file, and write that to the stick afterwards", path)
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w; check the path", err)
	}
	return nil
}
