package qemu

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"playpen/provisioning/qemu/guest"
)

// hardware returns QEMU's arguments. The devices are few, as each is a way to attack the host.
func (o Options) hardware(accel string, overlay bool) []string {
	// Westmere is the oldest that current Python wheels run on, and the quickest to emulate.
	cpu := map[string]string{"kvm": "host", "tcg": "Westmere"}[accel]
	disk := "if=virtio,format=raw,file=" + diskName
	network := "user,id=net,ipv6=off,restrict=on"
	if o.OpenNetwork {
		network = "user,id=net,ipv6=off"
	}
	if overlay {
		disk += ",snapshot=on"
		for _, port := range slices.Sorted(maps.Keys(o.Forward)) {
			network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:%s", HostAddress, port, strings.ReplaceAll(o.Forward[port], ",", ",,"))
		}
	}
	args := []string{
		"-no-user-config", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-machine", "pc,usb=off,vmport=off", "-accel", accel, "-cpu", cpu, "-smp", strconv.Itoa(o.CPUs), "-m", fmt.Sprintf("%dM", o.Memory>>20),
		"-drive", disk,
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
		"-device", "virtio-rng-pci",
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", monitorFD), "-mon", "chardev=monitor,mode=control",
		"-chardev", fmt.Sprintf("socket,id=port,fd=%d", portFD), "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=port,name=" + guest.Port,
	}
	if runtime.GOOS == "linux" {
		args = append(args, "-sandbox", "on")
	}
	return args
}
