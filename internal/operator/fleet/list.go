package fleet

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/job"
)

// A Member is a name with the fingerprint of its key.
type Member struct {
	Name   string    `json:"name"`
	Key    string    `json:"key,omitempty"`
	Joined time.Time `json:"joined,omitzero"`
}

// A Machine is a member that takes jobs, or a local VM, which has no key between resets.
type Machine struct {
	Member
	State  job.MachineState `json:"state"`
	Driver string           `json:"driver"`
	When   job.Policy       `json:"when"`
	// Runs and Dirty are since the last reset.
	Runs  int  `json:"runs"`
	Dirty bool `json:"dirty"`
	// NamedOnly says that it has run an unconfined job, and so gets only jobs that name it.
	NamedOnly bool   `json:"named_only"`
	ResetTo   string `json:"reset_to,omitempty"`
	Error     string `json:"error,omitempty"`
}

// Note says in a few words what is wrong with the machine, if anything is.
func (m Machine) Note() string {
	switch {
	case m.Error != "":
		return m.Error
	case m.NamedOnly:
		return "dirty: it ran an unconfined job, and takes only jobs that name it"
	case m.Dirty:
		return "dirty"
	}
	return ""
}

// Readers lists the keys that may only read the published scripts.
func Readers(c *client.Client) ([]Member, error) {
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	return membersOf(l, true)
}

// Machines lists the machines by name. Their states come from status, which is the zero value if no server runs.
// The machine that serves --local is listed only while it is connected.
func Machines(c *client.Client, status hostapi.Status) (machines []Machine, _ error) {
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	members, memberErr := membersOf(l, false)
	stored, planErr := l.Plans()
	histories, historyErr := l.Histories()
	plans, known := map[string]ledger.Plan{}, map[string]Member{}
	for _, m := range members {
		if m.Name != job.LocalMachine || status.Machines[m.Name] != "" {
			plans[m.Name], known[m.Name] = ledger.DefaultPlan(m.Name), m
		}
	}
	for _, p := range stored {
		plans[p.Machine] = p
	}
	for _, name := range slices.Sorted(maps.Keys(plans)) {
		plan := plans[name]
		history := histories[name].Under(plan)
		m := Machine{
			Member: known[name], State: cmp.Or(status.Machines[name], job.Offline), Driver: plan.Driver, When: plan.When,
			Runs: history.Runs, Dirty: history.Dirty, NamedOnly: !history.TakenOver.IsZero(),
			ResetTo: history.ResetTo, Error: history.Failure,
		}
		m.Name = name
		if history.Failure != "" && m.State == job.Offline {
			m.State = job.Quarantined
		}
		machines = append(machines, m)
	}
	return machines, errors.Join(memberErr, planErr, historyErr)
}

func membersOf(l *ledger.Ledger, readers bool) (members []Member, _ error) {
	all, err := l.Members.All()
	for _, m := range all {
		if key, err := ssh.ParsePublicKey(m.Key); err == nil && m.Reader == readers {
			members = append(members, Member{m.Name, ssh.FingerprintSHA256(key), m.Joined})
		}
	}
	return members, err
}

// A Workspace is the ledger's record of one, with its state: "open" or "destroyed".
type Workspace struct {
	ledger.Workspace
	State string `json:"state"`
}

// Workspaces lists the workspaces of all machines, by name.
func Workspaces(c *client.Client) (workspaces []Workspace, _ error) {
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	records, err := l.Workspaces()
	for _, w := range records {
		state := "open"
		if w.Destroyed != "" {
			state = "destroyed"
		}
		workspaces = append(workspaces, Workspace{w, state})
	}
	return workspaces, err
}
