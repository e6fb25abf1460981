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
	"playpen/provisioning/drivers"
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
	// Fenced says that it can reach only the host, which makes its jobs' connections.
	Fenced bool `json:"fenced"`
	// Runs and Dirty are since the last reset.
	Runs  int  `json:"runs"`
	Dirty bool `json:"dirty"`
	// NamedOnly says that it has run an unconfined job, and so gets only jobs that name it.
	NamedOnly bool         `json:"named_only"`
	ResetTo   string       `json:"reset_to,omitempty"`
	ResetAt   time.Time    `json:"reset_at,omitzero"`
	ResetHow  job.ResetHow `json:"reset_how,omitempty"`
	Error     string       `json:"error,omitempty"`
	Doing     string       `json:"doing,omitempty"`
	Details
	// Progress is set while it is being reset.
	Progress job.ResetProgress `json:"progress,omitzero"`
	// KeyNote says why its key keeps it from connecting, if it does.
	KeyNote string `json:"key_note,omitempty"`

	// Pool is set for a local VM.
	Pool string      `json:"-"`
	Keys ledger.Keys `json:"-"`
	Plan ledger.Plan `json:"-"`
}

// IsConnected reports whether the machine takes work now.
func (m Machine) IsConnected() bool { return m.State == job.Idle || m.State == job.Busy }

// Note says in a few words what is wrong with the machine, if anything is.
func (m Machine) Note() string {
	switch {
	case m.Error != "" || m.KeyNote != "":
		return cmp.Or(m.KeyNote, m.Error)
	case m.Rivals:
		return "two runners are fighting over its key"
	case m.UpgradeError != "":
		return m.UpgradeError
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
	details, detailsErr := newDetailer(c, l, status)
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
			ResetTo: history.ResetTo, Error: history.Failure, Pool: plan.Pool, Progress: status.Resets[name],
			Fenced: plan.Fenced || drivers.IsFencedPool(plan.Driver, plan.Settings),
		}
		m.Name, m.Plan, m.Doing, m.ResetAt, m.ResetHow = name, plan, status.Doing[name], history.ResetAt, history.ResetHow
		if m.Details, err = details.of(plan, history); err != nil {
			return nil, err
		}
		if history.Failure != "" && m.State == job.Offline {
			m.State = job.Quarantined
		}
		if m.Keys, err = l.Members.KeysOf(name); err != nil {
			return nil, err
		}
		if working, err := ssh.ParsePublicKey(m.Keys.Working); err == nil {
			m.Key = ssh.FingerprintSHA256(working)
		}
		if m.Keys.Outgoing > 0 {
			m.KeyNote = "it replaces its key when it next connects"
		} else if m.Keys.TriedFrom != "" && m.State == job.Offline {
			m.KeyNote = "an earlier key has tried to connect; restore its baseline; or, " + m.Keys.WayBack(name)
		}
		machines = append(machines, m)
	}
	return machines, errors.Join(memberErr, planErr, historyErr, detailsErr)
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

// A Workspace is one as lists show it.
type Workspace struct {
	job.Workspace
	Machine  string    `json:"machine"`
	Runs     int       `json:"runs"`
	Created  time.Time `json:"created"`
	LastUsed time.Time `json:"last_used"`
	// State is "open" or "destroyed", and Destroyed says how the latter came about.
	State     string `json:"state"`
	Destroyed string `json:"destroyed,omitempty"`

	Live      bool      `json:"live"`
	LiveSince time.Time `json:"live_since,omitzero"`
	// Running lists its runs that have started and not ended.
	Running []client.Summary `json:"running"`
}

// Workspaces lists the workspaces of all machines, by name.
func Workspaces(c *client.Client) (workspaces []Workspace, _ error) {
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	unfinished, err := l.Runs.Unfinished()
	if err != nil {
		return nil, err
	}
	records, err := l.Workspaces()
	for _, r := range records {
		w := Workspace{
			Workspace: r.Workspace, Machine: r.Machine, Runs: r.Runs, Created: r.Created, LastUsed: r.LastUsed,
			State: "open", Destroyed: r.Destroyed, Running: []client.Summary{},
		}
		if r.Destroyed != "" {
			w.State = "destroyed"
		}
		if r.Live != nil && !r.Live.Since.IsZero() {
			w.Live, w.LiveSince = true, r.Live.Since
		}
		for _, run := range unfinished {
			if run.Workspace == r.Workspace && run.State != job.Queued {
				w.Running = append(w.Running, client.Summarise(run))
			}
		}
		workspaces = append(workspaces, w)
	}
	return workspaces, err
}
