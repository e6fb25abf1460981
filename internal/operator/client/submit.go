package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/signing"
	"playpen/storage/share"
)

// A Draft is a job that is ready to be signed. It keeps its content in the share until it is closed.
type Draft struct {
	*Pack
	// Job lacks its workspace's ID, and perhaps its machine, until it has been submitted.
	Job job.Job

	need     job.Need
	wait     time.Duration
	onlyLive bool
	labels   job.Labels
	release  func()
}

// Close lets go of the share, and frees the copies of input that could be read only once.
func (d *Draft) Close() {
	for _, spool := range d.spools {
		spool.Close()
	}
	d.release()
}

// Prepare reads, hashes and checks what r describes. It changes nothing and needs no server.
func (c *Client) Prepare(ctx context.Context, r Request) (*Draft, error) {
	return c.draft(ctx, r, func(p *Pack) (err error) {
		g := newGatherer(r.Input, c.Home, p)
		switch {
		case r.Live.Action != "":
			err = g.packLive(ctx, r)
		case r.Published:
			err = g.packScript(ctx, c)
		default:
			err = g.packTarget(ctx)
		}
		if err != nil {
			return err
		}
		return p.applyPolicy(ctx, c, r)
	})
}

// draft holds the share while fill makes the program, and makes a job of that for the place that r asks for.
func (c *Client) draft(ctx context.Context, r Request, fill func(*Pack) error) (_ *Draft, err error) {
	d := &Draft{Pack: &Pack{live: r.Live}, onlyLive: r.OnlyLive, labels: r.Labels}
	d.live.Detached = r.Detach
	if d.release, err = c.HoldShare(ctx); err != nil {
		return nil, err
	}
	if err = fill(d.Pack); err == nil {
		err = d.makeJob(c, r)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Draft) makeJob(c *Client, r Request) (err error) {
	if d.wait, err = r.wait(r.Detach); err != nil {
		return err
	}
	if err := r.Labels.Check(); err != nil {
		return refusal.BadLabels.Because(err)
	}
	d.need = job.Need{Workspace: r.Workspace, Resume: r.Resume, Unconfined: r.Unconfined, Wait: d.wait}
	d.need.Action, d.need.Scratch = r.Live.Action, r.Scratch
	if d.wait == job.NoWait {
		d.need.Wait = DefaultWait // A machine must be chosen before Submit can return.
	}
	if r.Workspace != "" || r.Resume || r.Live.Action != "" {
		if err := share.CheckName(r.Workspace); err != nil && r.Live.Action != "" {
			return refusal.BadWorkspaceName.Because(err)
		} else if err != nil {
			return badSetting("workspace", err)
		}
	}
	if r.Local {
		r.On = job.LocalMachine
	}
	if r.On != "" {
		if d.need.On, err = c.MachineNamed(r.On); err != nil {
			return err
		}
	}
	d.need.UsesHost = d.Program.Network.UsesHost()
	if d.need.UsesHost && d.need.On == "" {
		if err := c.checkOneMachine(); err != nil {
			return err
		}
	}
	d.Job = job.Job{ID: job.NewID(), Script: d.script, Program: d.Program, Stdin: d.stdin}
	d.Job.Machine = d.need.On
	d.Job.Unconfined = r.Unconfined && d.need.On != ""
	// What the host has yet to say is made up for the check.
	check := d.Job
	if d.need.UsesHost {
		check.Machine = cmp.Or(check.Machine, "any")
	}
	if r.Live.Action != "" {
		d.Job.Live = d.live
		check.Machine, check.Workspace = cmp.Or(check.Machine, "any"), job.Workspace{Name: r.Workspace, ID: check.ID}
		check.Live = job.Live{Action: job.ActionStart, Start: 1, Path: d.live.Path, Name: d.live.Name}
	}
	if err := check.Validate(); err != nil {
		return err
	}
	d.Job.Workspace.Name, d.Job.Unconfined = r.Workspace, r.Unconfined
	return nil
}

// Submit stores a draft's content, signs its job and queues it. Note, which may be nil, is told why that, or later
// the run, has to wait. Call Release on the result once the outputs have landed, unless the process is about to end.
func (c *Client) Submit(ctx context.Context, d *Draft, note func(string)) (*Follower, error) {
	f := c.Follow(d.Job.ID)
	f.tell, f.secrets = note, d.secrets
	f.local = d.need.On == job.LocalMachine
	if f.local {
		d.wait = job.NoWait
		if err := prepareLocal(ctx, c.Home, note); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(c.Home.CheckSetUp(), c.CheckSpace()); err != nil {
		return nil, err
	}
	signer, err := c.Home.Keys().Signer(home.SigningKey)
	if err != nil {
		return nil, err
	}
	// The name may be a pool's, and a job is signed for one of its machines.
	namesRemote := d.need.On != "" && !f.local
	if namesRemote || d.need.Workspace != "" || d.need.Unconfined || d.need.UsesHost && !f.local {
		d.need.Note = note
		err = f.place(ctx, d)
	}
	if err == nil {
		err = f.queue(ctx, signer, d)
	}
	if err != nil {
		f.Release()
	}
	if errors.Is(err, socket.ErrDown) && !f.local {
		_, mistake := c.Home.Config() // A mistyped setting may be why the server did not start.
		err = cmp.Or[error](mistake, refusal.ServerDown.With(nil))
	}
	return f, err
}

// place has the host choose the job's machine and open its workspace.
func (f *Follower) place(ctx context.Context, d *Draft) error {
	var place job.Placement
	ask := func() (err error) {
		place, err = f.client.Socket.Place(ctx, d.need)
		return err
	}
	err := f.withServer(ctx, ask)
	findsOwnMachine := d.need.On == "" && d.need.Action != "" && d.need.Action != job.ActionStart
	if errors.Is(err, socket.ErrDown) && findsOwnMachine {
		var w ledger.Workspace
		if w, err = f.client.FindWorkspace(d.need.Workspace); err == nil {
			f.local = w.Machine == job.LocalMachine
			err = f.withServer(ctx, ask)
		}
	}
	if err != nil {
		return err
	}
	if f.local = place.Machine == job.LocalMachine; f.local {
		d.wait = job.NoWait
	}
	return d.putIn(place)
}

// CheckSpace refuses as playpen-serve would, but before anything is copied to the share.
func (c *Client) CheckSpace() error {
	if config, err := c.Home.Config(); err == nil {
		return c.Home.CheckSpace(config.MinFree.Bytes)
	}
	return nil // A running playpen-serve goes by the settings that it started with.
}

func (f *Follower) queue(ctx context.Context, signer *signing.Signer, d *Draft) error {
	c := f.client
	bundle, _, err := signer.Sign(d.Job)
	if err != nil {
		return err
	}
	// The draft holds nothing if the host was set up only just now.
	release, err := c.Share.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := f.attend(); err != nil {
		return err
	}
	remember, err := d.store(ctx, c.Share)
	if err != nil {
		return err
	}
	defer remember() // The machine can be at work meanwhile.
	submission := job.Submission{
		Wait: d.wait, InputSize: d.Index.Size() + d.stdin.Size + d.packagesSize, Picked: d.Job.Picked,
		Labels: d.labels, Title: d.title(ctx, c.Share.Blobs()), Secrets: d.secrets,
	}
	err = f.withServer(ctx, func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		// This call is never cut short, because the caller must learn whether there is a run to cancel.
		return c.Socket.Submit(context.WithoutCancel(ctx), bundle, submission)
	})
	if errors.Is(err, socket.ErrDown) {
		// The server may have recorded the run, and ended before it could say so.
		if _, findErr := c.Find(f.ID); findErr == nil {
			return nil
		}
	}
	return err
}

// withServer makes a call. For a run on this computer, it starts a server if none answers.
func (f *Follower) withServer(ctx context.Context, call func() error) error {
	// It takes several tries when a server that was started on demand is just stopping.
	for tries := 0; ; tries++ {
		err := call()
		if !errors.Is(err, socket.ErrDown) || !f.local || tries == 5 {
			return err
		}
		if err := startServer(ctx, f.client.Home); err != nil {
			return err
		}
	}
}
