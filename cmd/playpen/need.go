package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/internal/ledger"
	"playpen/storage/share"
)

const defaultWait = 30 * time.Second

// readNeed returns what the flags ask of a machine, with its name spelled as it knows it.
func readNeed(c *cli.Context, o operator, wait time.Duration) (need job.Need, err error) {
	need = job.Need{On: c.String("on"), Workspace: c.String("workspace"), Resume: c.Bool("resume"), Unconfined: c.Bool("unconfined"), Wait: wait}
	need.Note = func(note string) { console.Say(c, "%s", note) }
	if wait == job.NoWait { // A machine must be chosen before we can return.
		need.Wait = defaultWait
	}
	if err := share.CheckName(need.Workspace); (c.IsSet("workspace") || need.Resume) && err != nil {
		return need, fmt.Errorf("--workspace: %w", err)
	}
	switch {
	case c.Bool("local") || strings.EqualFold(need.On, job.LocalMachine):
		need.On = job.LocalMachine
	case c.IsSet("on"):
		need.On, err = o.machineNamed(need.On)
	}
	return need, err
}

func (o operator) machineNamed(name string) (string, error) {
	if _, err := home.OpenHost(); err != nil {
		return "", err
	}
	l, err := o.Ledger()
	if err != nil {
		return "", err
	}
	switch plans, err := l.PlansFor(name); {
	case errors.Is(err, ledger.ErrNotFound):
		return "", fmt.Errorf("no machine named %q has joined; see `playpen machines`, or add it with `playpen invite NAME`", name)
	case err != nil:
		return "", err
	case strings.EqualFold(plans[0].Pool, name):
		return plans[0].Pool, nil
	default:
		return plans[0].Machine, nil
	}
}
