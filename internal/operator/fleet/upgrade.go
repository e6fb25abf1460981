package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/packages"
	"playpen/internal/protocol/job"
)

// An Upgraded says how one machine's upgrade stands.
type Upgraded struct {
	Name string `json:"name"`
	// State is upgraded, waiting, failed or too_old.
	State   string `json:"state"`
	Version string `json:"version"`
	// Note says what it waits for, why it has failed, or which step to take.
	Note string `json:"note,omitempty"`
}

// IsFault reports whether the machine will not get the runner.
func (u Upgraded) IsFault() bool { return u.State == "failed" || u.State == "too_old" }

// Upgrade signs this host's runner for the machines and pools with those names, or for all if there are none.
// It waits for each machine that can change over now.
func Upgrade(ctx context.Context, c *client.Client, out console.Printer, names []string) ([]Upgraded, error) {
	machines, err := choose(ctx, c, names)
	if err != nil {
		return nil, err
	}
	var able []string
	for _, m := range machines {
		if !m.IsTooOld() {
			able = append(able, m.Name)
		}
	}
	var signed ledger.SignedRunner
	if len(able) > 0 {
		if signed, err = order(ctx, c, out, able); err != nil {
			return nil, err
		}
	}
	var outcomes []Upgraded
	for _, m := range machines {
		outcome, err := awaitUpgrade(ctx, c, out, m.Name, signed)
		if err != nil {
			return outcomes, err
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, nil
}

// choose returns the machines that names mean, or all but this computer if there are no names.
func choose(ctx context.Context, c *client.Client, names []string) (chosen []Machine, _ error) {
	machines, err := List(ctx, c)
	if err != nil {
		return nil, err
	}
	var spelled []string
	for _, name := range names {
		name, err := c.MachineNamed(name)
		if err != nil {
			return nil, err
		} else if name == job.LocalMachine {
			return nil, errors.New("--local always uses this host's runner, so it needs no upgrade")
		}
		spelled = append(spelled, name)
	}
	for _, m := range machines {
		isNamed := slices.Contains(spelled, m.Name) || slices.Contains(spelled, m.Pool)
		if isNamed || len(names) == 0 && m.Name != job.LocalMachine {
			chosen = append(chosen, m)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no machine has joined; add one with `playpen invite NAME`")
	}
	return chosen, nil
}

// order signs the runner, and records that the machines are to have it.
func order(
	ctx context.Context, c *client.Client, out console.Printer, machines []string,
) (signed ledger.SignedRunner, _ error) {
	release, err := c.HoldShare(ctx) // Until the ledger names the runner, gc would take it.
	if err != nil {
		return signed, err
	}
	defer release()
	if err := c.Apply(ctx, ledger.Change{}); err != nil {
		return signed, err
	}
	store := packages.Store{Client: c, Say: out.Say}
	if signed.Pin, signed.Release, err = store.AddRunner(ctx, machines); err != nil {
		return signed, err
	}
	var change ledger.Change
	for _, name := range machines {
		change.Upgrades = append(change.Upgrades, ledger.UpgradeOrder{Machine: name, Runner: signed})
	}
	return signed, c.Apply(ctx, change)
}

// awaitUpgrade returns once a machine's upgrade has ended, or has to wait for something other than its runs.
// The host gives each step a deadline.
func awaitUpgrade(
	ctx context.Context, c *client.Client, out console.Printer, name string, signed ledger.SignedRunner,
) (outcome Upgraded, _ error) {
	for began, said := time.Now(), false; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		m, err := Find(ctx, c, name)
		if err != nil {
			return outcome, err
		}
		if m.UpgradeError == "" { // A later command may have taken the place of our order.
			signed = cmp.Or(m.upgrade.Wanted, m.upgrade.Applied)
		}
		outcome = Upgraded{Name: name, State: "waiting", Version: m.Version}
		switch {
		case m.IsTooOld():
			outcome.State, outcome.Note = "too_old", "its runner cannot upgrade itself; "+m.NewRunnerStep()
		case m.upgrade.Applied == signed:
			outcome.State, outcome.Version = "upgraded", signed.Release
		case m.upgrade.Wanted != signed:
			outcome.State, outcome.Note = "failed", m.UpgradeError+"; it keeps the runner that it had"
		case m.State == job.Offline:
			outcome.Note = "it is upgraded when it next connects to playpen-serve"
		case m.State == job.Resetting && m.Pool == "" || m.State == job.Quarantined:
			outcome.Note = "it is upgraded when it is back from its reset"
		case len(m.Live) > 0:
			outcome.Note = fmt.Sprintf("it is upgraded once it has no live workspace; `playpen stop %s` ends its processes",
				strings.Join(m.Live, "` and `playpen stop "))
		case !said && time.Since(began) > 2*time.Second:
			out.Say("waiting for %s: %s; this goes on if you interrupt it", name, m.Doing)
			said = true
			continue
		default:
			continue
		}
		if m.Pool != "" && !outcome.IsFault() {
			outcome.Note = "each new VM is upgraded as it starts; " +
				"`playpen-reimage rebuild " + m.imageName() + "` saves that time"
		}
		return outcome, nil
	}
	return outcome, ctx.Err()
}
