package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/api"
	"playpen/internal/client"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/storage/share"
)

// A submission is a run that has been queued.
type submission struct {
	id         string
	notes      []string
	readsStdin bool
}

// submit does all up to the moment that the run is queued.
func submit(c *cli.Context, o *operator, wait time.Duration) (s submission, _ error) {
	release, err := holdShare(c, o.home)
	if err != nil {
		return s, err
	}
	defer release()
	p, err := pack(c, *o)
	if err != nil {
		return s, err
	}
	defer p.Close()
	s.notes, s.readsStdin = p.Notes, p.ReadsStdin
	if err := readSandbox(c, *o, p); err != nil {
		return s, err
	}
	need, err := readNeed(c, *o, wait)
	if err != nil {
		return s, err
	}
	j := p.Job(job.Place{Machine: need.On})
	if err := j.Validate(); err != nil {
		return s, err
	}
	sayNotes(c, p)
	if c.Bool("dry-run") {
		j.Workspace.Name, j.Unconfined = need.Workspace, need.Unconfined
		return s, showPlan(c, p, j)
	}
	if need.On == job.LocalMachine {
		wait, err = job.NoWait, o.prepareLocal()
	} else {
		_, err = home.OpenHost()
	}
	if err != nil {
		return s, err
	}
	if err := o.checkSpace(); err != nil {
		return s, err
	}
	signer, err := o.home.Signer(home.SigningKey)
	if err != nil {
		return s, err
	}
	if need.On != job.LocalMachine && need.On != "" || need.Workspace != "" || need.Unconfined {
		j.Place, err = o.Place(c.Context, need)
	}
	if err == nil {
		err = o.Submit(c.Context, signer, p, j, wait)
	}
	s.id = j.ID
	return s, o.explainDown(err)
}

// explainDown adds what else to do about a server that is not running.
func (o operator) explainDown(err error) error {
	if !errors.Is(err, api.ErrDown) || o.StartHost != nil {
		return err
	}
	// A mistyped setting is why it would not start, if that is so.
	if _, err := o.home.Config(); err != nil {
		return err
	}
	return fmt.Errorf("%w, or add --local to run on this computer", err)
}

func pack(c *cli.Context, o operator) (*client.Pack, error) {
	in, err := readInput(c, o.home)
	if err != nil {
		return nil, err
	}
	if !c.Bool("published") {
		return client.NewPack(c.Context, in)
	}
	name, err := share.ParseName(in.Target)
	if err != nil {
		return nil, err
	}
	if _, err := home.OpenHost(); err != nil {
		return nil, err
	}
	key, err := o.home.PublicKey(home.SigningKey)
	if err != nil {
		return nil, err
	}
	script, err := o.Script(c.Context, name, key)
	if err != nil {
		return nil, err
	}
	return o.PackScript(c.Context, script, in)
}
