//go:build linux && integration

package e2e

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

const (
	hostOnLAN  = "10.88.0.2"
	laptopMAC  = "52:54:00:aa:bb:01"
	diskSerial = "OLD-4711"
)

// A homeLAN is a switch with the host, a router that knows nothing of booting, and sockets for QEMU guests.
type homeLAN struct {
	*rig
	server, router *process
	guests         int
}

// newHomeLAN moves this thread into a network of its own, and starts a router and the host there.
func newHomeLAN(t *testing.T) *homeLAN {
	n := &homeLAN{rig: newRig(t)}
	// The packages come first, while the archive can be reached.
	n.playpen("init", "--address", hostOnLAN, "--port", strconv.Itoa(n.port)).exits(0)
	fillRescueCache(t)
	keylessDisk(t)

	runtime.LockOSThread()
	check(t, unix.Unshare(unix.CLONE_NEWNET))
	hosts := namespace(t, "net")
	check(t, shell(`ip link set lo up; ip link add lan type bridge forward_delay 0; ip link set lan up
		ip link set lan address 02:00:00:00:00:02; ip addr add `+hostOnLAN+`/24 dev lan`))
	check(t, unix.Unshare(unix.CLONE_NEWNET))
	check(t, shell(fmt.Sprintf(`ip link add eth0 type veth peer name router netns /proc/%d/fd/%d
		ip addr add 10.88.0.1/24 dev eth0; ip link set eth0 up`, os.Getpid(), hosts.Fd())))
	n.router = n.start("dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--no-ping", "--leasefile-ro",
		"--dhcp-range=10.88.0.100,10.88.0.200,12h").says("IP range")
	enter(t, hosts)
	check(t, shell("ip link set router master lan up"))
	return n
}

// plugIn starts a computer on the LAN. A BIOS tries the network first, and then the disk in file, if there is one.
// OVMF takes five minutes to give up on a network that does not answer, so it tries the disk first
// until told otherwise.
func (n *homeLAN) plugIn(firmware, mac, file string) *laptop {
	n.t.Helper()
	n.guests++
	tap := fmt.Sprint("tap", n.guests)
	check(n.t, shell(fmt.Sprintf("ip tuntap add %s mode tap; ip link set %[1]s master lan up", tap)))
	card := "e1000,bootindex=1"
	args := []string{"-netdev", "tap,id=lan,script=no,downscript=no,ifname=" + tap, "-device", "i6300esb"}
	if firmware == "UEFI" { // With no ROM on the card, the firmware's own PXE is used. That needs a source of randomness.
		card = "virtio-net-pci,romfile=,bootindex=3"
		args = append(args, "-device", "virtio-rng-pci")
	}
	args = append(args, "-device", card+",id=card,netdev=lan,mac="+mac)
	return n.startLaptop(firmware, file, args...)
}

// installLaptop builds the image clean as the tutorial does, and puts it on laptop.img.
func (n *homeLAN) installLaptop() {
	n.t.Helper()
	build := tutorialStep(n.t, "laptop", "playpen-reimage build")
	build.check(n.debian(nil, build.args("--size", "2GiB")...))
	n.start("playpen-reimage", "restore", "clean", "laptop.img").exits(0)
}

// setUpNetboot sets the laptop up as the tutorial does, with more flags if there are any.
// It names the card and the disk, since no rescue stick has reported them.
func (n *homeLAN) setUpNetboot(flags ...string) *process {
	n.t.Helper()
	setup := tutorialStep(n.t, "laptop", "playpen-reimage setup")
	flags = append([]string{"--mac", strings.ToUpper(laptopMAC), "--disk", diskSerial}, flags...)
	return n.debian(nil, setup.args(flags...)...)
}

func (r *rig) awaitLaptop(state string) {
	r.t.Helper()
	within(r.t, bootLimit, "the laptop is "+state, func() bool { return r.stateOf("laptop") == state })
}

func (r *rig) startReset(args ...string) *process {
	r.t.Helper()
	p := r.start("playpen-reimage", tutorialStep(r.t, "laptop", "playpen-reimage reset").args(args...)...)
	p.waitLimit = 3 * bootLimit
	return p
}

// checkIsClean runs a job on the laptop, and checks what its receipt says of the last reset.
func (r *rig) checkIsClean(how string) {
	r.t.Helper()
	r.sh("ls /usr/bin/python3 && ! ls /left-behind", "--on", "laptop", "--unconfined").exits(0)
	if got := r.history("last"); !strings.HasPrefix(got.To, "image clean@sha256:") || got.How != how {
		r.t.Fatalf("the receipt says %+v", got)
	}
}

// checkIsSilent checks that nothing of the netboot driver listens.
func (n *homeLAN) checkIsSilent() {
	n.t.Helper()
	sockets := n.start("ss", "-Hlntu").line()
	for _, port := range []int{67, 69, 4011, n.port + 3} {
		if strings.Contains(sockets, fmt.Sprintf(":%d ", port)) {
			n.t.Fatalf("outside a reset, port %d is open:\n%s", port, sockets)
		}
	}
}
