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

// emulatedCPU is x86-64-v3, which current Python wheels may need, and no more, since that is quicker to emulate.
// QEMU emulates AVX from 7.2 on. It lets a guest turn xsave on only if xsaveopt is there too.
const emulatedCPU = "Westmere,+xsave,+xsaveopt,+avx,+avx2,+fma,+f16c,+bmi1,+bmi2,+abm,+movbe"

// hardware returns QEMU's arguments. The devices are few, as each is a way to attack the host.
func (o options) hardware(accel string, overlay bool) []string {
	cpu := map[string]string{"kvm": "host", "tcg": emulatedCPU}[accel]
	disk := "if=virtio,format=raw,file=" + diskName
	network := "user,id=net,ipv6=off,restrict=on"
	if o.OpenNetwork {
		network = "user,id=net,ipv6=off"
	}
	if overlay {
		disk += ",snapshot=on"
		for _, port := range slices.Sorted(maps.Keys(o.Forward)) {
			command := strings.ReplaceAll(o.Forward[port], ",", ",,")
			network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:%s", hostAddress, port, command)
		}
	}
	args := []string{
		"-no-user-config", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio",
		"-machine", "pc,usb=off,vmport=off", "-accel", accel, "-cpu", cpu,
		"-smp", strconv.Itoa(o.CPUs), "-m", fmt.Sprintf("%dM", o.Memory>>20),
		"-drive", disk,
		"-boot", "reboot-timeout=0", // With -no-reboot, a disk that cannot boot ends QEMU at once.
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
		"-device", "virtio-rng-pci",
		"-chardev", fmt.Sprintf("socket,id=monitor,fd=%d", monitorFD), "-qmp", "chardev:monitor",
		"-chardev", fmt.Sprintf("socket,id=port,fd=%d", portFD),
		"-device", "virtio-serial-pci", "-device", "virtserialport,chardev=port,name=" + guest.Port,
	}
	if runtime.GOOS == "linux" {
		args = append(args, "-sandbox", "on")
	}
	return args
}
