//go:build linux

package e2e

import (
	"testing"

	"playpen/test/pvetest"
)

func TestProxmoxSetupRefusesABindMountAndTakesNoSnapshot(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("box").start()
	pve := pvetest.New(t, pvetest.Hooks{})
	pve.Set(func(s *pvetest.State) {
		s.Container, s.Snapshots = true, nil
		s.Privileges = append(s.Privileges, "VM.Snapshot")
		s.Config = "lxc.mount.entry: /srv/data data none bind,create=dir"
	})
	r.setUpProxmox(pve, "--take-snapshot").fails().says("a bind mount", "/srv/data", "remove that")
	if tasks := pve.Tasks(); len(tasks) > 0 {
		t.Errorf("it began %q", tasks)
	}
	pve.Set(func(s *pvetest.State) { s.Config = "" })
	r.setUpProxmox(pve, "--take-snapshot").exits(0)
}
