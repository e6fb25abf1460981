package service

import (
	"context"
	"fmt"
	"html"
	"path/filepath"
	"time"

	"playpen/internal/protocol/text"
)

const agentLabel = "org.playpen.serve"

// Without ProcessType, launchd throttles an agent's processor time and disk.
const agent = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key><array><string>%s</string></array>
	<key>EnvironmentVariables</key>
	<dict>
		<key>PLAYPEN_HOME</key><string>%s</string>
		<key>PATH</key><string>%s</string>
	</dict>
	<key>StandardErrorPath</key><string>%s</string>
	<key>ProcessType</key><string>Interactive</string>
	<key>RunAtLoad</key><true/>
	<key>KeepAlive</key><true/>
</dict>
</plist>
`

type launchd struct {
	System
	file, domain string
}

func (h Host) logFile() string { return filepath.Join(h.Dir, "serve.log") }

func (h Host) plist() ([]byte, error) {
	e := html.EscapeString
	return fmt.Appendf(nil, agent, agentLabel, e(h.Program), e(h.Dir), e(h.Path), e(h.logFile())),
		checkText(h.Program, h.Dir, h.Path)
}

func (m launchd) Install(ctx context.Context, h Host) (string, error) {
	plist, err := h.plist()
	if err != nil {
		return "", err
	}
	if err := m.run(ctx, "launchctl", "print", m.domain); err != nil {
		return "", fmt.Errorf("%w; log in at this Mac's screen, or run `playpen-serve` in a terminal", err)
	}
	if err := m.stop(ctx); err != nil {
		return "", err
	}
	if err := m.write(m.file, plist, 0o644); err != nil {
		return "", err
	}
	if err := m.run(ctx, "launchctl", "enable", m.target()); err != nil {
		return "", err
	}
	return m.file, m.run(ctx, "launchctl", "bootstrap", m.domain, m.file)
}

func (m launchd) Uninstall(ctx context.Context) ([]string, error) {
	if err := m.stop(ctx); err != nil {
		return nil, err
	}
	return m.remove(m.file)
}

// stop waits for the agent to go, because bootout may return before it has.
func (m launchd) stop(ctx context.Context) error {
	if !m.Running(ctx) {
		return ctx.Err()
	}
	_ = m.run(ctx, "launchctl", "bootout", m.target())
	for start := time.Now(); m.Running(ctx); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			return fmt.Errorf("launchd does not stop playpen-serve; run `launchctl bootout %s`, and try again", m.target())
		}
	}
	return ctx.Err()
}

func (m launchd) target() string { return m.domain + "/" + agentLabel }

func (m launchd) Running(ctx context.Context) bool {
	return m.run(ctx, "launchctl", "print", m.target()) == nil
}

func (launchd) Log(h Host) string { return text.Command([]string{"tail", h.logFile()}) }
