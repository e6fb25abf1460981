package main

import (
	"sync"

	"github.com/urfave/cli/v2"

	"playpen/internal/api"
	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/fleet"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/internal/ledger"
	"playpen/storage/bucket"
)

// An operator is the client of the host in $PLAYPEN_HOME.
type operator struct {
	client.Client
	home home.Host
}

func newOperator(h home.Host) operator {
	return operator{home: h, Client: client.Client{
		Socket: api.Socket(h.Socket()), Share: h.Share(), Bucket: resultsOf(h), Home: string(h), Landed: h.Landed(), Digests: h.Digests(),
		Ledger: sync.OnceValues(func() (*ledger.Ledger, error) { return ledger.OpenIn(h) }),
	}}
}

// resultsOf returns the host's results, in whichever bucket they are.
func resultsOf(h home.Host) bucket.Store {
	return bucket.Store{Dir: bucket.Dir(h.Bucket()), Outside: sync.OnceValues(func() (*bucket.Service, error) {
		config, err := h.Config()
		if err != nil {
			return nil, err
		}
		settings, err := h.OutsideBucket(config)
		if err != nil {
			return nil, err
		}
		return bucket.NewService(bucket.Settings(settings))
	})}
}

func (o operator) fleet() (fleet.Fleet, error) {
	l, err := o.Ledger()
	return fleet.Fleet{Ledger: l}, err
}

// withHost makes the action of a verb that needs a host, and takes least to most arguments.
func withHost(least, most int, action func(*cli.Context, operator, []string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		args, err := console.Args(c, least, most)
		if err != nil {
			return err
		}
		h, err := home.OpenHost()
		if err != nil {
			return err
		}
		return action(c, newOperator(h), args)
	}
}

// withRun is withHost for a verb whose first argument names a run.
func withRun(most int, action func(*cli.Context, operator, job.Run) error) cli.ActionFunc {
	return withHost(1, most, func(c *cli.Context, o operator, args []string) error {
		run, err := o.Find(args[0])
		if err != nil {
			return err
		}
		return action(c, o, run)
	})
}
