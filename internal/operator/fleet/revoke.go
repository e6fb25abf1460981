package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
)

// A Revocation shuts out a machine, a pool, a reader or an invitation.
type Revocation struct {
	// Change carries it out. It also forgets how the machine or the pool is reset.
	Change ledger.Change
	// Losses describes what would end, one thing to a line.
	Losses []string
}

// PlanRevocation works out what revoking name takes and costs. It changes nothing.
func PlanRevocation(c *client.Client, name string) (r Revocation, _ error) {
	l, err := c.Ledger()
	if err != nil {
		return r, err
	}
	plans, err := l.PlansFor(name)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return r, err
	}
	credentials, err := l.Members.CredentialsOf(name)
	if err != nil {
		return r, err
	}
	if len(plans) == 0 {
		if credentials == (ledger.Credentials{}) {
			return r, fmt.Errorf("there is no machine, reader or invitation named %q; "+
				"see `playpen machines` and `playpen machines --readers`", name)
		}
		r.Change.Revoke = []string{name}
	}
	for _, p := range plans {
		r.Change.Retire = append(r.Change.Retire, p.Machine)
		if p.Pool != "" {
			r.Losses = append(r.Losses, fmt.Sprintf("the local VM %s, with all that is on it", p.Machine))
		} else if !p.Made.IsZero() {
			r.Losses = append(r.Losses, fmt.Sprintf("its setup for resets by the %s driver", p.Driver))
		}
	}
	if credentials.Keys > 0 {
		r.Losses = append(r.Losses, "its access, by "+text.Count(credentials.Keys, "key"))
	}
	if credentials.Sticks > 0 {
		r.Losses = append(r.Losses, "the access of "+text.Count(credentials.Sticks, "rescue stick"))
	}
	if credentials.Invitations > 0 {
		r.Losses = append(r.Losses, "its invitation")
	}
	work, err := workOn(l, r.Change.Retire)
	r.Losses = append(r.Losses, work...)
	return r, err
}

// workOn describes the unfinished runs and the open workspaces of those machines.
func workOn(l *ledger.Ledger, machines []string) (work []string, _ error) {
	runs, err := l.Runs.Unfinished()
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		if slices.Contains(machines, cmp.Or(run.Machine, run.On)) {
			work = append(work, fmt.Sprintf("the run %s, which is %s", run.ID, run.State))
		}
	}
	workspaces, err := l.Workspaces()
	for _, w := range workspaces {
		switch {
		case w.Destroyed != "" || !slices.Contains(machines, w.Machine):
		case w.Live != nil:
			work = append(work, "the live workspace "+w.Name+", with its processes")
		default:
			work = append(work, "the workspace "+w.Name)
		}
	}
	return work, err
}
