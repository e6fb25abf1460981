package doctor

import (
	"context"
	"slices"

	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
)

// machines lists the machines, except the one that serves --local, which is made afresh each time.
func (d *doctor) machines(s serverState) ([]fleet.Machine, error) {
	machines, err := fleet.Machines(d.Client, s.Status)
	return slices.DeleteFunc(machines, func(m fleet.Machine) bool { return m.Name == job.LocalMachine }), err
}

func (d *doctor) checkMachines(ctx context.Context, machines []fleet.Machine, s serverState) {
	if len(machines) == 0 {
		d.add(warning, "machines", "add one with `playpen invite NAME`", "none has joined")
	}
	for _, m := range machines {
		check := "machine " + m.Name
		d.checkMachine(check, m, s.serving())
		d.checkDriver(ctx, check, m)
		if d.deep && m.IsConnected() {
			d.checkJob(ctx, check, m)
		}
	}
}

// checkMachine judges what the host knows of a machine.
func (d *doctor) checkMachine(check string, m fleet.Machine, serving bool) {
	reset := "`playpen-reimage reset " + text.Quote(m.Name) + "`"
	if m.Dirty && m.When == job.WhenAsked && m.State != job.Resetting {
		fix := "reset it with " + reset + ", which erases its workspaces, " +
			"or accept it as it is with `playpen-reimage setup --new-baseline " + m.Name + "`"
		if m.NamedOnly {
			d.add(warning, check, fix, "it is dirty: it has run an unconfined job, and takes only jobs that name it")
		} else {
			d.add(warning, check, fix, "it is dirty: it has lost a run, which may have left something behind")
		}
	}
	if m.Rivals {
		d.add(faulty, check, "if you have copied this machine or its runner's folder, stop the copy, and invite that under "+
			"a name of its own; otherwise its key was stolen, which "+reset+" ends if it has a golden key, "+
			"and `playpen invite --replace "+m.Name+"` ends if you can log in there",
			"two runners are fighting over its key, and have cut each other off again and again in the last minute")
	}
	if m.UpgradeError != "" {
		d.add(warning, check, "fix the cause, and run `playpen upgrade "+m.Name+"`", "%s", m.UpgradeError)
	}
	d.checkKeyEnds(check, m)
	switch {
	case m.State == job.Quarantined:
		d.add(faulty, check, "fix the cause, and run "+reset, "in quarantine, as its reset failed: %s", m.Error)
	case m.State == job.Resetting:
		d.ok(check, "being reset")
	case m.IsConnected():
		d.checkRunner(check, m)
	case !serving && m.KeyNote == "":
		d.add(warning, check, "run this again once playpen-serve is running", "not checked")
	default:
		d.add(warning, check, m.OfflineStep(), "not connected; last seen %s", m.Seen())
	}
}

// checkKeyEnds names a machine whose resets would not end a stolen key.
func (d *doctor) checkKeyEnds(check string, m fleet.Machine) {
	switch {
	case m.Pool != "": // Its machines join anew at each reset.
	case m.Keys.Lasting > 0:
		d.add(warning, check, m.NewRunnerStep(),
			"it has a key of an earlier release, and a copy of that would outlast a reset")
	case m.Keys.Exposed && m.Keys.Golden == 0:
		fix := "once it is clean, run `playpen-reimage setup --new-baseline " + m.Name + "`, and do as that says"
		d.add(warning, check, fix, "a job may have copied its key, and a reset cannot replace that "+
			"key, as the machine has no golden key")
	}
}

// checkRunner judges what a runner says about itself, which the host cannot verify.
func (d *doctor) checkRunner(check string, m fleet.Machine) {
	a, upgrade := m.About, "run `playpen upgrade "+m.Name+"`"
	if m.IsTooOld() {
		upgrade = m.NewRunnerStep()
	}
	switch {
	case a.Release == "":
		d.add(warning, check, upgrade, "its runner does not report its version")
	case a.Release == version.String():
		d.ok(check, "runner %s on %s", a.Release, a.Platform)
	case version.IsBelow(version.String(), a.Release):
		d.add(warning, check, "upgrade Playpen here", "runner %s is newer than the host, %s", a.Release, version.String())
	default:
		d.add(warning, check, upgrade, "runner %s on %s, while the host is %s", a.Release, a.Platform, version.String())
	}
	unconfined := ""
	if a.Unconfined {
		unconfined = "; it also takes --unconfined jobs"
	}
	switch {
	case a.Limits == job.Enforcement{}:
		d.add(warning, check, m.SandboxStep(), "its runner does not report how its sandbox enforces limits")
	case a.Limits.Memory != job.Kernel || a.Limits.Pids != job.Kernel:
		d.add(warning, check, m.SandboxStep(),
			"its sandbox works, but a job can pass a watched limit for a moment (%s)%s", a.Limits, unconfined)
	default:
		d.ok(check, "its sandbox works (%s)%s", a.Limits, unconfined)
	}
}
