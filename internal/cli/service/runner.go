package service

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// RunnerUnitFile is where the runner's unit lies.
const RunnerUnitFile = "/etc/systemd/system/" + runnerName

const (
	runnerName  = "playpen-runner.service"
	lidFile     = "/etc/systemd/logind.conf.d/playpen-runner.conf"
	sleepFile   = "/etc/systemd/sleep.conf.d/playpen-runner.conf"
	profileFile = "/etc/apparmor.d/playpen-runner"
	// The copy goes where no package puts files, so that uninstalling cannot remove a package's runner.
	copyFile = "/usr/local/libexec/playpen-runner"
	linkFile = "/usr/local/bin/playpen-runner"
)

// packaged are the places of a runner that something else has installed, and will upgrade.
var packaged = []string{"/usr/bin/playpen-runner", linkFile}

const runnerUnit = `[Unit]
Description=Playpen runner
After=network.target
StartLimitIntervalSec=0

[Service]
Type=exec
%s# Each job gets a cgroup below this one, and may be killed there for its memory.
Delegate=yes
OOMPolicy=continue
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`

const (
	lidSettings = "[Login]\nHandleLidSwitch=ignore\nHandleLidSwitchExternalPower=ignore\n"
	// A desktop suspends by itself when the lid closes or it is idle, whatever logind's settings say.
	sleepSettings = "[Sleep]\nAllowSuspend=no\nAllowHibernation=no\n"
	profile       = "abi <abi/4.0>,\n\nprofile playpen-runner %s flags=(unconfined) {\n  userns,\n}\n"
)

// A Runner is how the runner is started at boot.
type Runner struct {
	Program string
	Args    []string
	// Dir is its folder, and UID the user who owns that.
	Dir string
	UID int
}

// Unit returns its systemd unit.
func (r Runner) Unit() ([]byte, error) {
	lines, err := execLines(append([]string{r.Program}, r.Args...), []string{"PLAYPEN_RUNNER_HOME=" + r.Dir})
	if r.UID != 0 {
		lines += fmt.Sprintf("User=%d\n", r.UID)
	}
	return fmt.Appendf(nil, runnerUnit, lines), err
}

// CheckSystemd says why this computer cannot have a systemd service.
func (s System) CheckSystemd() error {
	if !s.has("/run/systemd/system") {
		return errors.New("this system does not run systemd, so no service can be installed")
	}
	return nil
}

// RunsRunner reports whether the runner's service is active.
func (s System) RunsRunner(ctx context.Context) bool {
	return s.systemctl(ctx, "is-active "+runnerName) == nil
}

// RunnerFlags returns --jobs and --allow-unconfined as the runner's service has them, if that is root's.
func (s System) RunnerFlags() (flags []string) {
	unit, err := os.ReadFile(s.path(RunnerUnitFile))
	if err != nil || bytes.Contains(unit, []byte("\nUser=")) {
		return nil
	}
	for _, match := range regexp.MustCompile(`"(--(?:jobs|allow-unconfined)(?:=\w+)?)"`).FindAllSubmatch(unit, -1) {
		flags = append(flags, string(match[1]))
	}
	return flags
}

// InstallRunner starts the runner now and at every boot, in place of one that it installed
// before, and keeps the machine awake. It returns the files that it wrote.
func (s System) InstallRunner(ctx context.Context, r Runner) (written []string, err error) {
	source := r.Program
	if !slices.Contains(packaged, source) {
		r.Program = copyFile
	}
	unit, err := r.Unit()
	if err != nil {
		return nil, err
	}
	if r.Program == copyFile {
		if written, err = s.copyRunner(source); err != nil {
			return written, err
		}
	}
	files := [][2]string{{RunnerUnitFile, string(unit)}, {lidFile, lidSettings}, {sleepFile, sleepSettings}}
	// An older AppArmor cannot read the profile, and restricts no user namespace.
	appArmor := s.has("/etc/apparmor.d/abi/4.0")
	if appArmor {
		files = append(files, [2]string{profileFile, fmt.Sprintf(profile, r.Program)})
	}
	for _, f := range files {
		if err := s.write(f[0], []byte(f[1]), 0o644); err != nil {
			return written, err
		}
		written = append(written, f[0])
	}
	if appArmor && s.enforcesAppArmor() {
		if err := s.run(ctx, "apparmor_parser", "--replace", "--skip-cache", profileFile); err != nil {
			return written, err
		}
	}
	s.reloadLogind(ctx)
	return written, s.systemctl(ctx, "daemon-reload", "enable --no-reload "+runnerName, "restart "+runnerName)
}

// copyRunner copies the program to copyFile, and links that onto $PATH unless a runner is there already.
func (s System) copyRunner(source string) ([]string, error) {
	program, err := os.ReadFile(s.path(source))
	if err == nil {
		err = s.write(copyFile, program, 0o755)
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(packaged, s.has) {
		err = errors.Join(s.makeDir(filepath.Dir(linkFile)), os.Symlink(copyFile, s.path(linkFile)))
	}
	return s.copies(), err
}

// copies returns the copy's path, and the link's if that leads to it.
func (s System) copies() []string {
	if target, _ := os.Readlink(s.path(linkFile)); target == copyFile {
		return []string{linkFile, copyFile}
	}
	return []string{copyFile}
}

// enforcesAppArmor reports whether a profile can be loaded. A container sees that AppArmor is on, but may load none.
func (s System) enforcesAppArmor() bool {
	return s.has("/sys/kernel/security/apparmor/.replace") && !s.has("/run/systemd/container")
}

// reloadLogind signals logind, because a restart would end a desktop session. If logind is not
// running, it reads its settings when it starts.
func (s System) reloadLogind(ctx context.Context) {
	_ = s.systemctl(ctx, "kill --signal=HUP systemd-logind.service")
}

// UninstallRunner undoes InstallRunner, and returns the files that it removed. The runner's folder stays.
func (s System) UninstallRunner(ctx context.Context) ([]string, error) {
	if s.has(RunnerUnitFile) {
		if err := s.systemctl(ctx, "disable --now "+runnerName); err != nil {
			return nil, err
		}
	}
	if s.has(profileFile) && s.enforcesAppArmor() {
		_ = s.run(ctx, "apparmor_parser", "--remove", profileFile) // It fails if the profile was never loaded.
	}
	removed, err := s.remove(append([]string{RunnerUnitFile, lidFile, sleepFile, profileFile}, s.copies()...)...)
	if err != nil || len(removed) == 0 {
		return removed, err
	}
	s.reloadLogind(ctx)
	return removed, s.systemctl(ctx, "daemon-reload")
}
