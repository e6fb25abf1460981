//go:build linux

package e2e

import (
	"testing"

	"playpen/test/pvetest"
)

func (r *rig) setUpProxmox(pve *pvetest.Server, more ...string) *process {
	return r.start("playpen-reimage", append([]string{
		"setup", "box", "--driver", "proxmox", "--url", pve.URL, "--vmid", "100", "--snapshot", "golden",
		"--token-file", r.write("token", pve.Token+"\r\n"), "--fingerprint", pve.Fingerprint,
	}, more...)...)
}

func TestProxmoxSetupAndFailure(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("box").start()
	pve := pvetest.New(t, pvetest.Hooks{})
	privileges := pve.State().Privileges
	pve.Set(func(s *pvetest.State) { s.Privileges = []string{"VM.Audit"} })
	r.setUpProxmox(pve).fails().says("VM.Snapshot.Rollback", "VM.PowerMgmt")
	pve.Set(func(s *pvetest.State) { s.Privileges, s.Snapshots = privileges, nil })
	r.setUpProxmox(pve).fails().says("golden")
	r.setUpProxmox(pve, "--take-snapshot").fails().says("VM.Snapshot")
	pve.Set(func(s *pvetest.State) { s.Privileges = append(privileges, "VM.Snapshot") })
	r.setUpProxmox(pve, "--take-snapshot").exits(0).says("took the snapshot golden")

	pve.Set(func(s *pvetest.State) { s.VolumeError = "storage 'tank' is not online" })
	r.start("playpen-reimage", "reset", "box").fails().says("box is quarantined", "storage 'tank' is not online")
}
