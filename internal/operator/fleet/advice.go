package fleet

import (
	"cmp"
	"fmt"
	"strings"

	"playpen/internal/host/ledger"
)

// The advice here suits the machine's owner, who cannot log in to a pool's VM, nor usually to a built laptop.

// imageName returns the name of the image that Playpen has built for the machine, or a word that stands for one.
func (m Machine) imageName() string {
	name, _, _ := strings.Cut(m.builtImage, "@")
	return cmp.Or(name, "IMAGE")
}

// IsBuilt reports whether the machine runs an image that Playpen has built.
func (m Machine) IsBuilt() bool { return m.Pool != "" || m.builtImage != "" }

// IsTooOld reports whether its runner is one that cannot upgrade itself.
func (m Machine) IsTooOld() bool {
	if m.LastSeen.IsZero() {
		return m.Keys.Lasting > 0 && m.Keys.Working == nil && m.Keys.Golden == 0
	}
	return !m.About.Upgrades
}

// NewRunnerStep says how a machine gets this host's runner without `playpen upgrade`.
// It keeps its name, driver and history.
func (m Machine) NewRunnerStep() string {
	switch {
	case m.Pool != "":
		return fmt.Sprintf("run `playpen-reimage build %s` again, with the flags that you gave it; "+
			"each VM gets that at its next reset", m.imageName())
	case m.IsBuilt():
		return fmt.Sprintf("run `playpen-reimage build --for %s %s` again, with the flags that you gave it, "+
			"and then `playpen-reimage reset %[1]s`, which erases its workspaces", m.Name, m.imageName())
	case m.Driver != ledger.ManualDriver:
		return fmt.Sprintf("run `playpen invite --replace %s` and paste its line there; "+
			"so that a reset keeps the new runner, "+
			"then take its snapshot again and run `playpen-reimage setup --new-baseline %[1]s`", m.Name)
	}
	return fmt.Sprintf("run `playpen invite --replace %s` and paste its line there", m.Name)
}

// OfflineStep says what to do about a machine that is not connected.
func (m Machine) OfflineStep() string {
	switch {
	case m.KeyNote != "":
		return m.KeyNote
	case m.Pool != "":
		return "run `playpen-reimage reset " + m.Pool + "`, which starts new VMs"
	case m.IsBuilt():
		return "switch it on; if it does not connect, its screen says why"
	}
	return "switch it on; if it does not connect, log in there and see `journalctl -u playpen-runner`, or start " +
		"`playpen-runner` if it is not a service"
}

// SandboxStep says how to learn why a machine's sandbox is not all that it could be.
func (m Machine) SandboxStep() string {
	if m.IsBuilt() {
		return "run `playpen-reimage rebuild " + m.imageName() + "`; the machine gets that at its next reset"
	}
	return "log in there, and run `playpen-runner doctor`; the runner gets a cgroup when it runs as root's service, " +
		"which `sudo playpen-runner install` sets up"
}
