package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/text"
)

// Losses describes what Revoke would end, one thing to a line. There is none for a name that is unknown.
func (f Fleet) Losses(name string) ([]string, error) {
	plans, err := f.Ledger.PlansFor(name)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return nil, err
	}
	var losses, machines []string
	for _, p := range plans {
		machines = append(machines, p.Machine)
		if p.Pool != "" {
			losses = append(losses, fmt.Sprintf("the local VM %s, with all that is on it", p.Machine))
		} else if !p.Made.IsZero() {
			losses = append(losses, fmt.Sprintf("its setup for resets by the %s driver", p.Driver))
		}
	}
	credentials, err := f.Ledger.CredentialsOf(name)
	if err != nil {
		return nil, err
	}
	if credentials.Keys > 0 {
		losses = append(losses, "its access, by "+text.Count(credentials.Keys, "key"))
	}
	if credentials.Sticks > 0 {
		losses = append(losses, "the access of "+text.Count(credentials.Sticks, "rescue stick"))
	}
	if credentials.Invitations > 0 {
		losses = append(losses, "its invitation")
	}
	work, err := f.workOn(machines)
	return append(losses, work...), err
}

// workOn describes the unfinished runs and the open workspaces of those machines.
func (f Fleet) workOn(machines []string) (work []string, _ error) {
	runs, err := f.Ledger.Unfinished()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if slices.Contains(machines, cmp.Or(run.Machine, run.On)) {
			work = append(work, fmt.Sprintf("the run %s, which is %s", run.ID, run.State))
		}
	}
	workspaces, err := f.Ledger.Workspaces()
	for _, w := range workspaces {
		if w.Destroyed == "" && slices.Contains(machines, w.Machine) {
			work = append(work, "the workspace "+w.Name)
		}
	}
	return work, err
}
