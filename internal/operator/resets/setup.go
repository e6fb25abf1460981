// Package resets stores how and when each machine is reset, and asks the host for a reset.
package resets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"playpen/internal/cli/catalog"
	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
	"playpen/internal/operator/socket"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/debian"
	"playpen/provisioning/driver"
	"playpen/provisioning/drivers"
	"playpen/storage"
)

// Plans are the reset plans of this computer's host.
type Plans struct {
	client *client.Client
	ledger *ledger.Ledger
	out    console.Printer
}

// Open returns the plans of a host that has been set up.
func Open(c *client.Client, out console.Printer) (Plans, error) {
	if err := c.Home.CheckSetUp(); err != nil {
		return Plans{}, err
	}
	l, err := c.Ledger()
	return Plans{c, l, out}, err
}

// of returns the plans of a pool, or the plan of a machine.
func (p Plans) of(name string) ([]ledger.Plan, error) {
	plans, err := p.ledger.PlansFor(name)
	if errors.Is(err, ledger.ErrNotFound) {
		err = fmt.Errorf("no machine named %q has joined; see `playpen machines`, or add it with `playpen invite NAME`", name)
	}
	return plans, err
}

// A Change is what is to differ from a machine's present plan.
type Change struct {
	// Flags holds driver, when, idle-after, drain and timeout, and the flags of the drivers.
	Flags driver.Flags
	// NewBaseline accepts the machine as it now is, with all its runs so far.
	NewBaseline bool
	// Force goes ahead though the machine has open workspaces.
	Force bool
}

// Stored describes the plans that were stored. They differ only in their machine.
type Stored struct {
	Driver   string     `json:"driver"`
	Machines []string   `json:"machines"`
	When     job.Policy `json:"when"`
}

// Accept gives a machine or a pool a new baseline, and leaves the rest of its plan alone.
func (p Plans) Accept(ctx context.Context, name string) (Stored, error) {
	plans, err := p.of(name)
	if err != nil {
		return Stored{}, err
	}
	return p.store(ctx, plans, ledger.Change{}, true, time.Now())
}

// Fence records whether a machine can reach only the host, and leaves the rest of its plan alone.
func (p Plans) Fence(ctx context.Context, name string, fenced bool) (Stored, error) {
	plans, err := p.of(name)
	if err != nil {
		return Stored{}, err
	}
	if plans[0].Pool != "" {
		return Stored{}, fmt.Errorf("%s is a local VM, which is fenced unless it is set up with --open-network", name)
	}
	plans[0].Fenced = fenced
	stored := Stored{Driver: plans[0].Driver, Machines: machinesOf(plans), When: plans[0].When}
	return stored, p.client.Apply(ctx, ledger.Change{Plans: plans})
}

// Setup has the driver check a new plan for a machine or a pool, and stores it.
func (p Plans) Setup(ctx context.Context, name string, change Change) (none Stored, _ error) {
	old, err := p.ledger.PlansFor(name)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return none, err
	}
	plan := ledger.DefaultPlan(name)
	if len(old) > 0 {
		plan = old[0]
	}
	d, err := applyFlags(&plan, change.Flags)
	if err != nil {
		return none, err
	}
	machine := driver.Machine{Name: name, Settings: plan.Settings, Timeout: plan.Timeout, Logf: p.out.Say}
	var names []string
	if pool, ok := d.(driver.Pool); ok {
		plan.Pool, names, err = p.poolMembers(pool, name, old, change.Flags)
		machine.Dir = p.client.Home.Pool(plan.Pool)
		machine.OpenImage = func(name string) (catalog.Image, storage.Source, error) {
			return catalog.Open(catalog.Local{Host: p.client.Home}, name)
		}
		machine.Wheels = p.usualWheels(name)
	} else {
		names, err = p.joinedMachine(name)
	}
	if err != nil {
		return none, err
	}
	restores, err := p.planRestore(plan, names[0], change.Flags)
	if err != nil {
		return none, err
	}
	if plan.Driver == ledger.NetbootDriver {
		if err := p.describeNetwork(names[0], &machine); err != nil {
			return none, err
		}
	}
	mayReset := plan.When != job.WhenAsked || plan.Pool != ""
	if mayReset && !change.Force {
		if err := p.checkNoWorkspace(old); err != nil {
			return none, err
		}
	}
	// A check may boot a VM or take a snapshot, so first find out whether the plan could be stored.
	if err := p.client.Apply(ctx, ledger.Change{}); err != nil {
		return none, err
	}
	if plan.Pool == "" && plan.Driver != ledger.ManualDriver {
		if err := p.checkKeyIsSafe(ctx, plan, change.NewBaseline); err != nil {
			return none, err
		}
	}
	checked, err := d.Check(ctx, machine, change.Flags)
	if err != nil {
		return none, err
	}
	if plan.Settings, err = json.Marshal(checked.Settings); err != nil {
		return none, err
	}
	plan.Made = time.Now()
	var plans []ledger.Plan
	for _, plan.Machine = range names {
		plans = append(plans, plan)
	}
	retired := slices.DeleteFunc(machinesOf(old), func(name string) bool { return slices.Contains(names, name) })
	for _, r := range restores {
		p.out.Say("a reset will overwrite the disk %s with the image %s", r.Disk, r.Image)
	}
	accept := change.NewBaseline || checked.NewBaseline
	return p.store(ctx, plans, ledger.Change{Retire: retired, Restores: restores}, accept, plan.Made)
}

// describeNetwork fills in what a driver needs to get ready to boot a rescue system over the LAN.
func (p Plans) describeNetwork(name string, m *driver.Machine) error {
	found, err := p.ledger.HardwareOf(name)
	if err != nil {
		return err
	}
	m.Name, m.Dir, m.Cards = name, p.client.Home.Netboot(), found.Cards
	m.BuildRescue = func(ctx context.Context, o debian.Options) (debian.BootFiles, func(), error) {
		return images.BuildRescue(ctx, p.client, p.out, o)
	}
	m.Config, err = p.client.Home.Config()
	return err
}

func machinesOf(plans []ledger.Plan) (names []string) {
	for _, plan := range plans {
		names = append(names, plan.Machine)
	}
	return names
}

// applyFlags changes the plan as the flags say, and returns its driver. Another driver starts with no settings.
func applyFlags(plan *ledger.Plan, flags driver.Flags) (_ driver.Driver, err error) {
	name, _ := flags["driver"].(string)
	name = strings.ToLower(name)
	if name != plan.Driver {
		plan.Driver, plan.Settings, plan.Baseline = name, nil, time.Time{}
	}
	driver.Get(flags, "fenced", &plan.Fenced)
	if when, given := flags["when"].(string); given {
		plan.When = job.Policy(strings.ToLower(when))
	}
	chosen := drivers.Find(name)
	_, isPool := chosen.(driver.Pool)
	switch {
	case isPool && flags["fenced"] != nil:
		return nil, driver.UsageError("a pool is fenced unless it has --open-network, so leave --fenced out")
	case flags["idle-after"] != nil && plan.When != job.WhenIdle:
		return nil, driver.UsageError("--idle-after needs --when idle")
	case chosen == nil:
		return nil, driver.UsageError("--driver must be " + drivers.Names())
	case !slices.Contains([]job.Policy{job.WhenAsked, job.WhenDirty, job.WhenIdle, job.WhenEveryRun}, plan.When):
		return nil, driver.UsageError("--when must be manual, dirty, idle or every-run")
	}
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		if owners := drivers.Owners(flag); len(owners) > 0 && !slices.Contains(owners, name) {
			return nil, driver.UsageError(fmt.Sprintf("--%s belongs to the %s driver", flag, strings.Join(owners, " or ")))
		}
	}
	durations := map[string]*time.Duration{"idle-after": &plan.IdleAfter, "drain": &plan.Drain, "timeout": &plan.Timeout}
	for flag, duration := range durations {
		if value, given := flags[flag].(string); given {
			if *duration, err = text.ParseDuration(value); err != nil {
				return nil, fmt.Errorf("--%s: %w", flag, err)
			}
		}
	}
	if min(plan.Drain, plan.Timeout) < time.Second {
		return nil, driver.UsageError("--drain and --timeout must be a second or more")
	}
	return chosen, nil
}

// joinedMachine returns the name of a machine that joined by itself, as the host spells it.
func (p Plans) joinedMachine(name string) ([]string, error) {
	plans, err := p.of(name)
	if err == nil && plans[0].Pool != "" {
		err = fmt.Errorf("%s is a local VM, which only the %s driver resets; remove it with `playpen revoke %s`",
			name, plans[0].Driver, plans[0].Pool)
	}
	return machinesOf(plans), err
}

// poolMembers returns the name of a new or existing pool as the host spells it, and those of its machines.
func (p Plans) poolMembers(
	d driver.Pool, name string, old []ledger.Plan, flags driver.Flags,
) (pool string, machines []string, _ error) {
	size, err := d.Size(flags, len(old))
	if err != nil {
		return "", nil, err
	}
	if len(old) > 0 && strings.EqualFold(old[0].Pool, name) {
		name = old[0].Pool
	} else if err := p.ledger.Members.CheckFree(name); err != nil {
		return "", nil, err
	}
	if size == 1 {
		return name, []string{name}, nil
	}
	for i := range size {
		machine := fmt.Sprintf("%s-%d", name, i+1)
		if !slices.Contains(machinesOf(old), machine) {
			if err := p.ledger.Members.CheckFree(machine); err != nil {
				return "", nil, err
			}
		}
		machines = append(machines, machine)
	}
	return name, machines, nil
}

// checkNoWorkspace refuses if one of the machines has an open workspace, which a reset would destroy.
func (p Plans) checkNoWorkspace(plans []ledger.Plan) error {
	workspaces, err := p.ledger.Workspaces()
	for _, w := range workspaces {
		if w.Runs > 0 && w.Destroyed == "" && slices.Contains(machinesOf(plans), w.Machine) {
			return fmt.Errorf("this may reset %s, and destroy the open workspace %s; remove it, or add --force",
				w.Machine, w.Name)
		}
	}
	return err
}

// store gives each plan its baseline, and stores them together with change.
func (p Plans) store(
	ctx context.Context, plans []ledger.Plan, change ledger.Change, accept bool, now time.Time,
) (Stored, error) {
	setBaseline := p.ledger.GuessBaseline
	if accept {
		setBaseline = p.ledger.Accept
	}
	for _, plan := range plans {
		plan, err := setBaseline(plan, now)
		if err != nil {
			return Stored{}, err
		}
		change.Plans = append(change.Plans, plan)
	}
	if err := p.apply(ctx, change, accept, plans[0].Baseline.IsZero()); err != nil {
		return Stored{}, err
	}
	status, err := p.client.Socket.Status(ctx)
	if errors.Is(err, socket.ErrDown) || status.OnDemand {
		p.out.Say("this takes effect when you start `playpen-serve`")
	}
	return Stored{Driver: plans[0].Driver, Machines: machinesOf(plans), When: plans[0].When}, nil
}

// usualWheels returns the sets that playpen-serve will want in a pool's saved VM, so that it need not boot another.
func (p Plans) usualWheels(pool string) driver.Wheels {
	l, ledgerErr := p.client.Ledger()
	signer, keyErr := p.client.Home.Keys().PublicKey(home.SigningKey)
	if ledgerErr != nil || keyErr != nil {
		return driver.Wheels{}
	}
	names, _ := l.UsualWheels(pool)
	return driver.Wheels{Names: names, Share: p.client.Share, Signer: signer}
}
