//go:build linux && integration && slow

package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// smartPlug stops QEMU for off, and starts it from its firmware for on.
const smartPlug = `#!/bin/sh
echo "$1 $2" >> plug.log
case $2 in off) echo stop ;; on) printf 'system_reset\ncont\n' ;; esac | socat -t 2 - unix:monitor
`

// overwrite wrecks so much of the disk that a restore takes a while.
const overwrite = "touch /left-behind && find /usr/lib/modules -name '*.ko*' | xargs shred -n 0 -z && sync"

// These boot a guest a dozen times, so `make test-slow` runs them and CI does not.
func TestNetbootSurvivesFaults(t *testing.T) {
	n := newHomeLAN(t)
	n.installLaptop()
	check(t, os.Chmod(n.path(n.write("plug", smartPlug)), 0o755))
	n.setUpNetboot("--power", "./plug").exits(0)
	n.server = n.serve()
	l := n.plugIn("BIOS", laptopMAC, "laptop.img")
	n.awaitLaptop("idle")
	unconfined := func(script string) *process { return n.sh(script, "--on", "laptop", "--unconfined") }

	t.Log("a guest that has hung, beside another computer")
	unconfined("touch /left-behind; sync; echo begun; sleep 600").shows("begun")
	n.tellQEMU("stop")
	reset := n.startReset("--force").says("waiting for it to restart")
	neighbour := n.plugIn("UEFI", "52:54:00:aa:bb:02", "")
	neighbour.expect("Start PXE over IPv4")
	if shown := neighbour.expect("PXE-E"); strings.Contains(shown, "iPXE") || strings.Contains(shown, hostOnLAN) {
		t.Fatalf("the other computer was answered:\n%s", shown)
	}
	neighbour.kill()
	n.router.says("DHCPOFFER(eth0) 10.88.0.", "52:54:00:aa:bb:02")
	reset.exits(0)
	if calls := n.read("plug.log"); calls != "laptop off\nlaptop on\n" {
		t.Fatalf("the plug was told %q", calls)
	}
	n.checkIsClean("forced")

	t.Log("the power fails in the middle of the restore, and then the network")
	n.setUpNetboot("--power", "").exits(0)
	unconfined(overwrite).exits(0)
	l.read = len(l.stdout.String())
	reset = n.startReset()
	l.expect("writing")
	n.tellQEMU("system_reset")
	l.expect("Playpen is resetting this machine")
	l.expect("comparing")
	n.start("ss", "--kill", "sport", "=", ":"+strings.Split(n.address(), ":")[1]).exits(0)
	l.expect("trying again")
	reset.exits(0)
	n.checkIsClean("asked")

	t.Log("the host restarts in the middle of the restore")
	unconfined(overwrite).exits(0)
	l.read = len(l.stdout.String())
	n.startReset()
	l.expect("writing")
	n.server.kill()
	n.server = n.serve()
	within(t, 3*bootLimit, "the new host has reset the laptop", func() bool { return n.stateOf("laptop") == "idle" })
	n.checkIsClean("asked")

	t.Log("the recorded disk is not there")
	n.setUpNetboot("--disk", "OTHER-1").exits(0)
	unconfined("touch /left-behind; sync").exits(0)
	n.startReset().fails().says("no disk has the recorded serial number OTHER-1", diskSerial, "nothing was written")
	n.awaitLaptop("quarantined")
	n.checkIsSilent()
	if found := must(exec.Command("debugfs", "-c", "-R", "stat left-behind", n.path("laptop.img")+"?offset=18874368").
		Output())(t); !strings.Contains(string(found), "Inode") {
		t.Fatal("the other disk was restored")
	}

	t.Log("the runner restarts the laptop though a job has deleted its own folder too")
	n.setUpNetboot().exits(0)
	n.startReset().exits(0)
	unconfined("rm -rf --one-file-system --no-preserve-root /").wait()
	n.startReset("--force").exits(0)
	n.checkIsClean("asked")
}
