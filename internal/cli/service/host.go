package service

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// A Host is how playpen-serve is started for its user.
type Host struct {
	Program string
	// Dir is its folder, and Path the $PATH on which it finds QEMU and the like.
	Dir, Path string
}

// A Manager keeps one user's playpen-serve running.
type Manager interface {
	// Install starts h now and at each login, in place of an earlier one, and returns the file that says so.
	Install(ctx context.Context, h Host) (file string, _ error)
	// Uninstall returns the files that it removed.
	Uninstall(ctx context.Context) ([]string, error)
	// Running reports whether the manager has started one.
	Running(ctx context.Context) bool
	// Log returns a command that shows its log.
	Log(h Host) string
}

// UserManager returns this user's launchd or systemd.
func (s System) UserManager() (Manager, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	if runtime.GOOS == "darwin" {
		return launchd{s, filepath.Join(home, "Library", "LaunchAgents", agentLabel+".plist"),
			fmt.Sprint("gui/", os.Getuid())}, nil
	}
	config := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(home, ".config")
	}
	return systemd{s, filepath.Join(config, "systemd", "user", hostName)}, s.CheckSystemd()
}

// StopsAtLogout reports whether systemd runs that user's services only while they are logged in.
func (s System) StopsAtLogout(user string) bool {
	return s.CheckSystemd() == nil && !s.has("/var/lib/systemd/linger/"+user)
}

const hostName = "playpen-serve.service"

const hostUnit = `[Unit]
Description=Playpen host
StartLimitIntervalSec=0

[Service]
Type=exec
%s# It stops its runner and its VMs itself, and outlives a job that is killed for its memory.
KillMode=mixed
OOMPolicy=continue
Restart=always
RestartSec=2

[Install]
WantedBy=default.target
`

type systemd struct {
	System
	file string
}

func (h Host) unit() ([]byte, error) {
	lines, err := execLines([]string{h.Program}, []string{"PLAYPEN_HOME=" + h.Dir, "PATH=" + h.Path})
	return fmt.Appendf(nil, hostUnit, lines), err
}

func (m systemd) Install(ctx context.Context, h Host) (string, error) {
	unit, err := h.unit()
	if err != nil {
		return "", err
	}
	if err := m.systemctl(ctx, "--user show --property=Version"); err != nil {
		return "", fmt.Errorf("%w; log in as this user, not through su or sudo, or run `playpen-serve` in a terminal", err)
	}
	if err := m.write(m.file, unit, 0o644); err != nil {
		return "", err
	}
	return m.file, m.systemctl(ctx, "--user daemon-reload", "--user enable --no-reload "+hostName,
		"--user restart "+hostName)
}

func (m systemd) Uninstall(ctx context.Context) ([]string, error) {
	if !m.has(m.file) {
		return nil, nil
	}
	if err := m.systemctl(ctx, "--user disable --now "+hostName); err != nil {
		return nil, err
	}
	removed, err := m.remove(m.file)
	if err != nil {
		return nil, err
	}
	return removed, m.systemctl(ctx, "--user daemon-reload")
}

func (m systemd) Running(ctx context.Context) bool {
	return m.systemctl(ctx, "--user is-active "+hostName) == nil
}

func (systemd) Log(Host) string { return "journalctl --user -u playpen-serve" }
