package service

import (
	"context"
	"strings"
	"testing"

	"playpen/internal/cli/home"
)

// A recordingManager remembers what it was told to start.
type recordingManager struct {
	Manager
	started *Host
}

func (m *recordingManager) Install(_ context.Context, h Host) (string, error) {
	m.started = &h
	return "unit", nil
}

func (m *recordingManager) Running(context.Context) bool { return m.started != nil }
func (m *recordingManager) Log(Host) string              { return "show-log" }

func TestInstallHostWaitsForItsOwnServerAndRefusesAnother(t *testing.T) {
	h, m := home.Host(t.TempDir()+"/home"), &recordingManager{}
	if _, err := h.Init(home.Network{}); err != nil {
		t.Fatal(err)
	}
	_, _, err := InstallHost(t.Context(), m, h, func() bool { return true })
	if err == nil || !strings.Contains(err.Error(), "not as a service") || m.started != nil {
		t.Fatal(err, m.started)
	}
	file, log, err := InstallHost(t.Context(), m, h, func() bool { return m.started != nil })
	if err != nil || file != "unit" || log != "show-log" || m.started.Dir != string(h) {
		t.Fatal(file, log, err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err = InstallHost(ended, m, h, func() bool { return false })
	if err == nil || !strings.Contains(err.Error(), "`show-log` says why") {
		t.Error(err)
	}
}
