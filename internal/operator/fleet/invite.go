package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/invitation"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// startTimeout is how long a machine that has joined may take to start its runner.
const startTimeout = 3 * time.Minute

// An Invitation lets one machine join.
type Invitation struct {
	Expires time.Time `json:"expires"`
	// Line is a command that fetches the runner and joins. Only InviteAndWait sets it.
	Line  string `json:"line,omitempty"`
	Name  string `json:"name"`
	Token string `json:"token"`

	secret storage.Digest
}

// A Guest says whom to invite, and for how long.
type Guest struct {
	Name  string
	Valid time.Duration
	// Replace says that the machine is known, and is to keep all but the key that takes its jobs.
	Replace bool
}

// check returns the guest's name as the host spells it, or says why it cannot be invited.
func (g Guest) check(c *client.Client) (string, error) {
	l, err := c.Ledger()
	if err != nil {
		return "", err
	}
	if !g.Replace {
		return g.Name, l.Members.CheckFree(g.Name)
	}
	plans, err := l.PlansFor(g.Name)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return "", fmt.Errorf("there is no machine named %q to replace; see `playpen machines`, or leave out --replace",
			g.Name)
	case err != nil:
		return "", err
	case plans[0].Pool != "":
		return "", fmt.Errorf("%s is a local VM, which joins by itself at each reset", g.Name)
	}
	return plans[0].Machine, nil
}

// Invite lets one machine join. It withdraws any earlier invitation for that name.
func Invite(ctx context.Context, c *client.Client, g Guest) (i Invitation, _ error) {
	name, err := g.check(c)
	if err != nil {
		return i, err
	}
	card, err := CardOf(c.Home)
	if err != nil {
		return i, err
	}
	i = Invitation{Name: name, Expires: time.Now().Add(g.Valid).Truncate(time.Second)}
	if i.Token, i.secret, err = card.Invite(name); err != nil {
		return i, err
	}
	record := ledger.Invitation{Name: name, Secret: i.secret, Expires: i.Expires}
	return i, c.Apply(ctx, ledger.Change{Invite: []ledger.Invitation{record}})
}

// CardOf returns what a machine needs to find and to trust the host.
func CardOf(h home.Host) (card wire.Card, _ error) {
	config, err := h.Config()
	if err != nil {
		return card, err
	}
	signer, err := h.Keys().PublicKey(home.SigningKey)
	if err != nil {
		return card, err
	}
	hostKey, err := h.Keys().SSHKey()
	if err != nil {
		return card, err
	}
	return wire.Card{Endpoints: config.WithFallbacks().Endpoints(), HostKey: hostKey.PublicKey(), Signer: signer}, nil
}

// InviteAndWait prints a line to paste on a machine, serves the runner that the line
// fetches, and returns once the machine takes jobs. The invitation ends when it returns.
func InviteAndWait(ctx context.Context, c *client.Client, out console.Printer, g Guest) error {
	config, err := c.Home.Config()
	if err != nil {
		return err
	}
	l, err := c.Ledger()
	if err != nil {
		return err
	}
	name, err := g.check(c)
	if err != nil {
		return err
	}
	before, err := l.Members.KeysOf(name)
	if err != nil {
		return err
	}
	config = config.WithFallbacks()
	download, err := serveRunners(ctx, c, out, config)
	if err != nil {
		return err
	}
	defer download.Close()
	i, err := Invite(ctx, c, g)
	if err != nil {
		return err
	}
	defer func() { _ = c.Apply(context.WithoutCancel(ctx), ledger.Change{Withdraw: []storage.Digest{i.secret}}) }()
	i.Line = download.Line(config.Addresses, i.Token)
	out.Say("paste this line into a terminal on %s within %s:", name, text.Duration(g.Valid))
	if g.Replace {
		out.Say("pasting it ends the machine's jobs and the processes of its live workspaces; if its service runs as " +
			"root, that keeps its flags")
	}
	if err := out.Report(i, "%s", i.Line); err != nil {
		return err
	}
	if config.LoopbackOnly() {
		out.Say("only this computer can connect; for another machine, run `playpen init --address HOST`, " +
			"restart `playpen-serve` and invite it again")
	}
	out.Say("waiting for %s, which must reach ports %d, %d and %d here; Ctrl-C withdraws the invitation",
		name, config.Port, config.Port+1, download.Port())
	if err := awaitJoin(ctx, l, i, before); err != nil {
		return err
	}
	download.Close()
	out.Say("%s has joined; waiting for its runner", name)
	if err := awaitRunner(ctx, c, name); err != nil {
		return err
	}
	out.Say("%s is ready; try `playpen run --on %[1]s SCRIPT`", name)
	return nil
}

// serveRunners offers the runners that this host carries, if a machine could then join.
func serveRunners(
	ctx context.Context, c *client.Client, out console.Printer, config home.HostConfig,
) (*invitation.Download, error) {
	status, err := c.Socket.Status(ctx)
	if errors.Is(err, socket.ErrDown) || status.OnDemand {
		return nil, errors.New("playpen-serve is not running, so no machine could join; " +
			"run `playpen-serve install`, or `playpen-serve` in another terminal, and invite it again")
	} else if err != nil {
		return nil, err
	}
	runners := map[string][]byte{}
	paths, missing := home.Runners()
	for _, err := range missing {
		out.Say("%v", err)
	}
	for arch, path := range paths {
		if runners[arch], err = storage.ReadFile(path, 1<<30); err != nil {
			return nil, err
		}
	}
	if len(runners) == 0 {
		return nil, errors.New("this host has no runner to hand out; " +
			"add one, or bring it to the machine yourself and use --token")
	}
	return invitation.Serve(config.Listen, config.Port+2, runners)
}

// awaitJoin waits until the invitation is no longer open, and returns nil if a machine has then joined,
// and so has other keys than before.
func awaitJoin(ctx context.Context, l *ledger.Ledger, i Invitation, before ledger.Keys) error {
	err := poll(ctx, func() bool {
		_, err := l.Members.Invited(i.secret, time.Now())
		return err != nil
	})
	if err != nil {
		return err
	}
	keys, err := l.Members.KeysOf(i.Name)
	if err == nil && bytes.Equal(keys.Working, before.Working) && keys.Lasting <= before.Lasting {
		return fmt.Errorf("%s did not join: the invitation has expired, or was withdrawn or replaced; "+
			"run `playpen invite` again for a new one", i.Name)
	}
	return err
}

func awaitRunner(ctx context.Context, c *client.Client, name string) error {
	late := fmt.Errorf("%s has joined, but its runner has not connected; "+
		"there, run `sudo playpen-runner install` and read `journalctl -u playpen-runner`", name)
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, late)
	defer cancel()
	return poll(ctx, func() bool {
		status, _ := c.Socket.Status(ctx) // The server may be restarting.
		return status.Machines[name] == job.Idle || status.Machines[name] == job.Busy
	})
}

func poll(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}
