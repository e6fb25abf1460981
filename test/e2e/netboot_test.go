//go:build linux && integration

package e2e

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// wreck deletes the system, as a job that is root may. It spares the runner's folder, so that its result arrives.
const wreck = `echo hostile > /left-behind; cp /var/lib/playpen-runner/identity.json stolen.json
rm -rf /boot /etc /usr /vmlinuz /initrd.img; true`

func TestAWiredLaptopResetsItself(t *testing.T) {
	t.Parallel()
	n := newHomeLAN(t)
	n.installLaptop()
	setup := n.setUpNetboot().exits(0).says("overwrite the disk "+diskSerial, "UDP 67")
	tutorialStep(t, "laptop", "playpen-reimage setup").check(setup)
	n.start("playpen-reimage", "remove", "clean").fails().says("laptop is reset to clean")

	// From here on the host is an ordinary user, who may not open low ports.
	n.user = &syscall.Credential{Uid: 65533, Gid: 65533}
	check(t, exec.Command("chown", "-R", "65533:65533", n.dir).Run())
	refusal := n.setUpNetboot().fails().stderr.String()
	check(t, shell(regexp.MustCompile("`sudo (setcap .*)`").FindStringSubmatch(refusal)[1]))
	n.start("playpen-reimage", "setup", "--driver", "netboot", "laptop").exits(0)
	n.server = n.serve()

	user := n.user
	n.user = nil // QEMU needs the tap device.
	began := time.Now()
	l := n.plugIn("UEFI", laptopMAC, "laptop.img")
	n.user = user
	n.awaitLaptop("idle")
	boot := time.Since(began)
	n.checkIsSilent()
	n.sh("cat /sys/class/watchdog/*/state /proc/sys/kernel/panic", "--on", "laptop", "--unconfined").
		exits(0).shows("active\n").shows("\n10\n")
	n.sh(wreck, "--on", "laptop", "--unconfined").exits(0)
	stolen := n.read("playpen-out/last/stolen.json")

	n.user = nil
	n.tellQEMU("qom-set card bootindex 1")
	began = time.Now()
	reset := n.startReset().says("its firmware has asked to boot")
	checkListenerIsConfined(t, n.server)
	n.restartIfFirmwareFails(l)
	reset.says("the rescue system has started")
	n.tellQEMU("qom-set card bootindex 3")
	n.user = user
	within(t, bootLimit, "the listing shows progress", func() bool {
		return strings.Contains(n.playpen("machines").line(), " left")
	})
	reset.exits(0).says(" left").shows("reset to image clean@sha256:")
	tutorialStep(t, "laptop", "playpen-reimage reset").check(reset)
	t.Logf("a cold boot took %s, and a reset %s", boot, time.Since(began))
	n.checkIsClean("asked")
	n.checkIsSilent()

	n.user = nil
	thief := n.machine("thief")
	n.write(thief.home.Identity(), stolen)
	thief.do("list").fails().says("ended with a reset")
	n.write(thief.home.Identity(), goldenIdentity(t, n.rig))
	thief.do("list").fails().says("enrols only at the end of a reset")
}

// restartIfFirmwareFails does what the owner would. On a busy computer, OVMF sometimes hangs in its download of iPXE,
// or ends it with an error that names no cause. It does not try again by itself.
func (n *homeLAN) restartIfFirmwareFails(l *laptop) {
	n.t.Helper()
	for range 3 {
		l.expect("NBP filename")
		for began := time.Now(); time.Since(began) < 45*time.Second; time.Sleep(100 * time.Millisecond) {
			if strings.Contains(l.stdout.String()[l.read:], "downloaded successfully") {
				return
			}
		}
		n.t.Log("the firmware has not fetched iPXE, so the laptop is restarted")
		n.tellQEMU("system_reset")
	}
	n.t.Fatal("the firmware has failed three times to fetch iPXE")
}

// goldenIdentity returns what a neighbour finds in the image clean.
func goldenIdentity(t *testing.T, r *rig) string {
	r.start("playpen-reimage", "restore", "--yes", "--quick", "clean", "copy.img").exits(0)
	return inImage(t, r.path("copy.img"), "cat /var/lib/playpen-runner/identity.json")
}

// checkListenerIsConfined looks at the child of the server that answers DHCP.
func checkListenerIsConfined(t *testing.T, server *process) {
	t.Helper()
	pid := strings.TrimSpace(string(must(exec.Command("pgrep", "-P", strconv.Itoa(server.cmd.Process.Pid)).Output())(t)))
	status := string(must(os.ReadFile("/proc/" + pid + "/status"))(t))
	environment := must(os.ReadFile("/proc/" + pid + "/environ"))(t)
	confined := strings.Contains(status, "Seccomp:\t2") && strings.Contains(status, "CapEff:\t0000000000000000")
	if !confined || len(environment) > 0 {
		t.Fatalf("the listener has the variables %q, and the status\n%s", environment, status)
	}
}
