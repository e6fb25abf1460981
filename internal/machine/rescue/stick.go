package rescue

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"

	"playpen/internal/cli/console"
	"playpen/internal/cli/console/progress"
	"playpen/internal/cli/home"
	"playpen/internal/machine/uplink"
	"playpen/provisioning/debian"
)

// HasJoined reports whether this computer has the identity of a machine.
func HasJoined() bool {
	dir, err := home.FindRunner()
	if err == nil {
		_, err = os.Stat(dir.Identity())
	}
	return err == nil
}

// ownIdentity returns this machine's identity. If host is not empty, it is dialled in place of the usual addresses.
func ownIdentity(host string) (uplink.Identity, error) {
	dir, err := home.FindRunner()
	if err != nil {
		return uplink.Identity{}, err
	}
	config, err := dir.Config()
	if err != nil {
		return uplink.Identity{}, err
	}
	id, err := uplink.LoadIdentity(dir.Identity())
	return id.At(cmp.Or(host, config.Host)), err
}

// DialHost connects to this machine's host, at that address if it is not empty.
func DialHost(ctx context.Context, host string) (*uplink.Link, error) {
	id, err := ownIdentity(host)
	if err != nil {
		return nil, err
	}
	return uplink.Dial(ctx, id)
}

// ServeConsole runs the menu on a console of a rescue stick.
func ServeConsole(ctx context.Context, in io.Reader, out console.Printer, host string) error {
	id, err := ownIdentity(host)
	if err != nil {
		return err
	}
	menu := Menu{
		Identity: id, In: in, Out: out.Stdout, Bar: progress.New(out.Stdout),
		Disks: func() ([]Disk, error) { return findDisks(debian.StickLabel) },
		Typed: func() { _ = os.WriteFile(typedMarker, nil, 0o600) },
		Run: func(program string, args ...string) error {
			cmd := exec.Command(program, args...)
			cmd.Stdin, cmd.Stdout, cmd.Stderr = in, out.Stdout, out.Stderr
			return cmd.Run()
		},
	}
	menu.Serve(ctx)
	return nil
}
