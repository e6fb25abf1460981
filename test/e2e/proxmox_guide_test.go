//go:build linux && amd64 && integration

package e2e

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"regexp"
	"strconv"
	"testing"
)

// The guide's fence lets through ARP, and TCP to the host, both only from the address in ipfilter-net0.
func TestABuiltImageWorksInsideTheProxmoxGuidesFence(t *testing.T) {
	t.Parallel()
	guide := readPage(t, "docs/tutorials/proxmox.md")
	quote := func(pattern string) string {
		match := regexp.MustCompile(pattern).FindStringSubmatch(guide)
		if match == nil {
			t.Fatalf("the guide has nothing like %s", pattern)
		}
		return match[1]
	}
	host := quote(`OUT ACCEPT -dest (\S+)`)
	guest := quote(`\[IPSET ipfilter-net0\]\n(\S+)`)
	if dhcp := quote(`\ndhcp: (\d)`); dhcp != "0" {
		t.Error("the fence lets DHCP through")
	}

	r := newRig(t)
	r.playpen("init", "--address", host, "--listen", "127.0.0.1", "--port", strconv.Itoa(r.port)).exits(0)
	r.serve()
	check(t, os.Chmod(r.path(r.write("static.network", quote("(?s)```ini\n(\\[Match\\].*?)```"))), 0o644))
	keylessDisk(t) // Fills the cache of packages.
	build := tutorialStep(t, "proxmox", "playpen-reimage build")
	build.check(r.debian(nil, build.args("--size", "2GiB")...))
	restore := tutorialStep(t, "proxmox", "playpen-reimage restore")
	restore.check(r.start("playpen-reimage", restore.args()...))

	network := "user,id=lan,restrict=on,net=192.168.1.0/24"
	for _, port := range []int{r.port, r.port + 1} {
		network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:socat - TCP:127.0.0.1:%[2]d", host, port)
	}
	const mac = "bc:24:11:00:00:01"
	vm := r.start("qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-display", "none", "-serial", "stdio",
		"-netdev", network, "-device", "virtio-net-pci,netdev=lan,mac="+mac,
		"-object", "filter-dump,id=dump,netdev=lan,file=lan.pcap",
		"-drive", "if=none,id=disk,format=raw,cache=unsafe,file=sandbox.raw",
		"-device", "virtio-scsi-pci", "-device", "scsi-hd,drive=disk")
	within(t, buildLimit, "the guest is idle", func() bool { return r.stateOf("sandbox") == "idle" })
	r.sh(outputScript, "--on", "sandbox").exits(0)
	r.opens("last")
	vm.kill()

	const ipv4, arp, tcp, udp, dhcpPort = 0x0800, 0x0806, 6, 17, 67
	toHost := 0
	for _, frame := range capturedFrames([]byte(r.read("lan.pcap"))) {
		if net.HardwareAddr(frame[6:12]).String() != mac {
			continue
		}
		packet := frame[14:]
		switch binary.BigEndian.Uint16(frame[12:]) {
		case arp:
			if from := net.IP(packet[14:18]).String(); from != guest {
				t.Errorf("the guest sent ARP as %s", from)
			}
		case ipv4:
			protocol, from, to := packet[9], net.IP(packet[12:16]).String(), net.IP(packet[16:20]).String()
			if protocol == udp && binary.BigEndian.Uint16(packet[22:]) == dhcpPort {
				t.Error("the guest asked for DHCP")
			}
			if protocol == tcp && (from != guest || to != host) {
				t.Errorf("the guest sent TCP from %s to %s", from, to)
			} else if protocol == tcp {
				toHost++
			}
		}
	}
	if toHost == 0 {
		t.Error("none of the guest's packets to the host were captured")
	}
}

// capturedFrames splits a pcap file. It drops a last frame that was cut short.
func capturedFrames(file []byte) (frames [][]byte) {
	const fileHeader, frameHeader = 24, 16
	for rest := file[fileHeader:]; len(rest) >= frameHeader; {
		end := frameHeader + int(binary.NativeEndian.Uint32(rest[8:]))
		if end > len(rest) {
			break
		}
		frames = append(frames, rest[frameHeader:end])
		rest = rest[end:]
	}
	return frames
}
