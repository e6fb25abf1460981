package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// packLive is packTarget for a job that has an action. A cell's code and the source of a copy are its Target.
func (g *gatherer) packLive(ctx context.Context, r Request) (err error) {
	p := &g.Program
	if endless := r.Detach || r.Endless || r.Live.Action.HasStream(); !endless {
		p.Limits.TimeoutMS = job.DefaultTimeout.Milliseconds()
	}
	// Only exec and shell execute their command. The others have one for lists and receipts to show.
	switch r.Live.Action {
	case job.ActionStart:
		p.Command = []string{"start"}
	case job.ActionCell:
		p.Command, err = []string{"python3"}, g.addCode(ctx)
	case job.ActionShell:
		p.Command = []string{"bash"}
	case job.ActionForward:
		p.Command = []string{"forward", strconv.Itoa(int(r.Live.Port))}
	case job.ActionPut:
		p.Command, err = []string{"cp", filepath.Base(g.Target), r.Workspace + ":" + r.Live.Path}, g.addCopy()
	case job.ActionGet:
		p.Command = []string{"cp", r.Workspace + ":" + r.Live.Path}
	case job.ActionSync:
		p.Command, err = []string{"start", "--from", filepath.Base(g.Target)}, g.addFolder(g.Target, ".", false)
	case job.ActionChanges:
		p.Command = []string{"diff"}
	case job.ActionExec:
	default:
		p.Command = []string{string(r.Live.Action), r.Workspace + ":" + r.Live.Path}
	}
	if err != nil {
		return err
	}
	return g.finish(ctx)
}

// addCode makes a cell's code the job's stdin, as UTF-8 with LF line ends.
func (g *gatherer) addCode(ctx context.Context) error {
	f, err := g.open(g.Target, "")
	if err != nil {
		return err
	}
	if f.Content.Size > maxScriptSize {
		return fmt.Errorf("a cell holds at most %s of code; send data with `playpen cp`", text.Size(maxScriptSize))
	}
	var saved bytes.Buffer
	if err := f.from.CopyTo(ctx, &saved, f.Content); err != nil {
		return err
	}
	if code, _ := text.Normalize(saved.Bytes()); len(code) > 0 {
		g.stdin = storage.RefOf(code)
		g.content[g.stdin] = inMemory(f.from.name, code)
	}
	return nil
}

// addCopy lists the content of a folder, or else one file as the entry.
func (g *gatherer) addCopy() error {
	if name := filepath.Base(g.Target); !slices.Contains([]string{"/", ".", "..", "-"}, name) {
		g.live.Name = name
	}
	if g.Target != "-" && isFolder(g.Target) {
		return g.addFolder(g.Target, ".", !g.SendAll)
	}
	g.Program.Entry.Path = "file"
	return g.addPath(g.Target, g.Program.Entry.Path, true)
}

// putIn completes the job with the host's answer on where it is to run.
func (d *Draft) putIn(place job.Placement) error {
	j, name := &d.Job, place.Workspace.Name
	j.Place = place.Place
	j.Picked = d.need.On == "" && !place.Named
	switch {
	case j.Unconfined && d.limitsNetwork && !place.Fenced:
		return refusal.NotFenced.With(refusal.Fields{"machine": place.Machine})
	case j.Live.Action != "" && place.Start == 0:
		return refusal.OtherVersion.With(nil)
	case j.Live.Action == job.ActionStart:
		j.Live.Start = place.Start
		if place.Policy == nil {
			return nil
		}
		// The host would refuse another policy too, but must not be left holding a signature for it.
		return place.Policy.CheckSame(name, j.LivePolicy())
	case place.Policy == nil && d.onlyLive:
		return refusal.NotLive.With(refusal.Fields{"workspace": name, "arguments": name})
	case place.Policy == nil:
		return nil
	}
	if err := place.Policy.CheckSame(name, d.askedOf(*place.Policy)); err != nil {
		return err
	}
	for _, secret := range place.Policy.Network.ParsedSecrets() {
		for name, value := range j.Env {
			if name == secret.Name || holdsSecret(value, os.Getenv(secret.Name)) {
				return wouldGiveAway("the variable "+name, secret.Name)
			}
		}
	}
	j.Live = d.live
	j.Live.Action, j.Live.Start = cmp.Or(j.Live.Action, job.ActionRun), place.Start
	// The runner refuses the job unless its own record of the policy agrees with these two.
	j.Live.Policy, j.Unconfined = place.Policy.Digest(), place.Policy.Unconfined
	j.Limits.Resources, j.Surroundings = job.Resources{}, job.Surroundings{}
	return nil
}

// askedOf returns a live workspace's policy with the settings that the job itself asks for in their place.
// A job that asks for less is refused like one that asks for more, since it would not get that either.
func (d *Draft) askedOf(policy job.LivePolicy) job.LivePolicy {
	own := d.Job.Limits
	policy.Memory, policy.Disk = cmp.Or(own.Memory, policy.Memory), cmp.Or(own.Disk, policy.Disk)
	policy.MilliCPUs, policy.Pids = cmp.Or(own.MilliCPUs, policy.MilliCPUs), cmp.Or(own.Pids, policy.Pids)
	policy.Container = cmp.Or(d.Job.Container, policy.Container)
	policy.Unconfined = policy.Unconfined || d.need.Unconfined
	if d.choseNetwork {
		policy.Network = d.Job.Network
	}
	if d.choseWheels {
		policy.Wheels = d.Job.Wheels
	}
	return policy
}

// FindWorkspace returns the ledger's record of a workspace. It needs no server.
func (c *Client) FindWorkspace(name string) (ledger.Workspace, error) {
	missing := refusal.NothingToEnter.With(refusal.Fields{"workspace": name})
	if !c.Home.Exists() {
		return ledger.Workspace{}, missing
	}
	l, err := c.Ledger()
	if err != nil {
		return ledger.Workspace{}, err
	}
	all, err := l.Workspaces()
	for _, w := range all {
		if strings.EqualFold(w.Name, name) {
			return w, nil
		}
	}
	return ledger.Workspace{}, cmp.Or[error](err, missing)
}

// StopWorkspace ends all processes of a live workspace, and keeps its files.
func (c *Client) StopWorkspace(ctx context.Context, name string) error {
	err := ledger.ErrNotFound
	if c.Home.Exists() {
		err = write(ctx, c, func() error { return c.Socket.StopWorkspace(ctx, name) }, func(l *ledger.Ledger) error {
			w, err := l.StopWorkspace(name)
			if err == nil && w.Machine != job.LocalMachine && w.Starts > 0 && w.Destroyed == "" {
				return refusal.StopUnconfirmed.With(refusal.Fields{"workspace": w.Name, "machine": w.Machine})
			}
			return err
		})
	}
	if errors.Is(err, ledger.ErrNotFound) {
		return refusal.NoSuchWorkspace.With(refusal.Fields{"workspace": name})
	}
	return err
}
