//go:build linux

package runner

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"playpen/internal/cli/home"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/qemu/guest"
	"playpen/storage"
)

// LoadOptions returns the options in this machine's folder. A host that is given takes the place of the one there.
func LoadOptions(host string, logf func(format string, args ...any)) (Options, error) {
	dir, err := home.FindRunner()
	if err != nil {
		return Options{}, err
	}
	config, err := dir.Config()
	if err != nil {
		return Options{}, err
	}
	id, err := uplink.LoadIdentity(dir.Identity())
	o := Options{
		Identity: id.At(cmp.Or(host, config.Host)), Dir: string(dir), Jobs: config.Jobs,
		LiveWorkspaces: config.LiveWorkspaces,
		CacheSize:      config.CacheSize.Bytes, Unconfined: config.AllowUnconfined, Logf: logf,
	}
	if hostDir, err := home.FindHost(); err == nil { // This computer may be a host too.
		o.Hide = []string{string(hostDir)}
	}
	return o, err
}

// JoinAsGuest joins with the invitation that the qemu driver hands in, unless this VM has already.
func JoinAsGuest(ctx context.Context, logf func(format string, args ...any)) error {
	dir, err := home.FindRunner()
	if err != nil {
		return err
	}
	if _, err := os.Stat(dir.Identity()); err == nil {
		return nil
	}
	handover, err := guest.Await(ctx, func(set guest.WheelSet, content io.Reader) {
		if err := prepareAsGuest(ctx, Options{Dir: string(dir), Logf: logf}, set, content); err != nil {
			logf("cannot prepare the %v", err) // A job that needs the set tries again, and is told why.
		}
	})
	if err != nil {
		return err
	}
	config := fmt.Appendf(nil, "allow_unconfined = %t\n", handover.Unconfined)
	if err := storage.WriteFile(dir.ConfigFile(), config, 0o600); err != nil {
		return err
	}
	_, err = uplink.Join(ctx, handover.Invitation, "", dir.Identity())
	return err
}

// ServeLocal is Serve for the host on this computer, whose folder is hostDir.
// It joins with the invitation on the first line of stdin, and takes jobs until stdin closes.
func ServeLocal(ctx context.Context, stdin io.Reader, hostDir string, logf func(format string, args ...any)) error {
	// The host reads our stderr, and its death must not stop us from cleaning up.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGPIPE)
	defer stop()
	lines := bufio.NewReader(stdin)
	token, err := lines.ReadString('\n')
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, lines)
		cancel()
	}()
	dir, err := home.FindRunner()
	if err != nil {
		return err
	}
	id, err := uplink.Join(ctx, token, "", dir.Identity())
	if err != nil {
		return err
	}
	config, err := dir.Config()
	if err != nil {
		return err
	}
	return Serve(ctx, Options{
		Identity: id, Dir: string(dir), Jobs: min(max(runtime.NumCPU(), 4), wire.MaxSlots),
		CacheSize: config.CacheSize.Bytes, LiveWorkspaces: config.LiveWorkspaces,
		Hide: []string{hostDir}, Shared: true, Logf: logf,
	})
}
