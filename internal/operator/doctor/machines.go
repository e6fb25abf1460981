package doctor

import (
	"slices"

	"playpen/internal/operator/fleet"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
)

// machines lists the machines, except the one that serves --local, which is made afresh each time.
func (d *doctor) machines(s serverState) ([]fleet.Machine, error) {
	machines, err := fleet.Machines(d.Client, s.Status)
	return slices.DeleteFunc(machines, func(m fleet.Machine) bool { return m.Name == job.LocalMachine }), err
}

func (d *doctor) checkMachines(machines []fleet.Machine, s serverState) {
	if len(machines) == 0 {
		d.add(warning, "machines", "add one with `playpen invite NAME`", "none has joined")
	}
	for _, m := range machines {
		check := "machine " + m.Name
		if m.NamedOnly && m.When == job.WhenAsked {
			fix := "reset it with `playpen-reimage reset " + m.Name + "`, " +
				"or accept it as it is with `playpen-reimage setup --new-baseline " + m.Name + "`"
			d.add(warning, check, fix, "it has run an unconfined job, and takes only jobs that name it")
		}
		d.checkKeyEnds(check, m)
		about, connected := s.Runners[m.Name]
		switch {
		case m.State == job.Quarantined:
			d.add(faulty, check, "fix the cause, and run `playpen-reimage reset "+text.Quote(m.Name)+"`",
				"in quarantine, as its reset failed: %s", m.Error)
		case connected:
			d.checkRunner(check, about)
		case m.State == job.Resetting:
			d.ok(check, "being reset")
		case m.KeyNote != "":
			d.add(warning, check, m.KeyNote, "not connected")
		case !s.serving():
			d.add(warning, check, "run this again once playpen-serve is running", "not checked")
		default:
			d.add(warning, check, "start `playpen-runner` there; "+
				"if it does not connect, see what it and `playpen-runner doctor` say", "not connected")
		}
	}
}

// checkKeyEnds names a machine whose resets would not end a stolen key.
func (d *doctor) checkKeyEnds(check string, m fleet.Machine) {
	switch {
	case m.Pool != "": // Its machines join anew at each reset.
	case m.Keys.Lasting > 0:
		fix := "restore an image from `playpen-reimage build --for " + m.Name + " IMAGE`; " +
			"or `playpen revoke` it, `playpen invite` it again, take a new snapshot, and run `playpen-reimage setup`"
		d.add(warning, check, fix, "it has a key of an earlier release, and a copy of that would outlast a reset")
	case m.Keys.Exposed && m.Keys.Golden == 0:
		fix := "once it is clean, run `playpen-reimage setup --new-baseline " + m.Name + "`, and do as that says"
		d.add(warning, check, fix, "a job may have copied its key, which no reset ends while it has no golden key")
	}
}

// checkRunner judges what a runner says about itself, which the host cannot verify.
func (d *doctor) checkRunner(check string, a wire.About) {
	const upgrade = "to upgrade it, `playpen revoke` it and `playpen invite` it again; " +
		"then make its golden image anew, if it has one"
	switch a.Release {
	case "":
		d.add(warning, check, upgrade, "its runner does not tell its version")
	case version.String():
		d.ok(check, "runner %s on %s", a.Release, a.Platform)
	default:
		d.add(warning, check, upgrade, "runner %s on %s, while the host is %s", a.Release, a.Platform, version.String())
	}
	unconfined := ""
	if a.Unconfined {
		unconfined = "; it also takes --unconfined jobs"
	}
	switch {
	case a.Limits == job.Enforcement{}:
		d.add(warning, check, "run `playpen-runner doctor` there", "its runner does not tell how its sandbox holds limits")
	case a.Limits.Memory != job.Kernel || a.Limits.Pids != job.Kernel:
		d.add(warning, check, "run `playpen-runner install` there as root, which gives it a cgroup",
			"its sandbox works, but a job can pass a watched limit for a moment (%s)%s", a.Limits, unconfined)
	default:
		d.ok(check, "its sandbox works (%s)%s", a.Limits, unconfined)
	}
}
