package debian

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"playpen/internal/protocol/text"
)

const (
	emulator      = "qemu-system-x86_64"
	scriptTimeout = 2 * time.Hour
	// kvmBootTimeout is several times a boot under KVM. Inside some VMs /dev/kvm opens, but a guest hangs.
	kvmBootTimeout = 20 * time.Second
	// startMark is the line by which the guest reports that it has booted.
	startMark = "playpen-script-starts"
	// statusMark starts the line by which the guest reports the script's exit status.
	statusMark = "playpen-script-status "
	// maxShown is how many lines of a script's output are shown.
	maxShown = 100_000
)

// scriptInit is the guest's first process, which reads it from the second disk. The script is on the third.
// No service starts, so nothing but the script leaves a trace in the image. Keys that its packages have made
// are removed, since every copy of the image would share them.
const scriptInit = `export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
export DEBIAN_FRONTEND=noninteractive http_proxy=http://%[1]s https_proxy=http://%[1]s
echo %[4]s
mount -t tmpfs tmpfs /run
modprobe virtio_net
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
head -c %[2]d /dev/vdc >/run/script
chmod +x /run/script
cd /root
/run/script </dev/null
status=$?
cd /
kill -KILL -1
rm -f /etc/ssh/ssh_host_* /etc/ssl/private/ssl-cert-snakeoil.key /var/lib/dbus/machine-id /var/lib/systemd/random-seed
until mount -o remount,ro /; do sleep 1; done
printf '\n%[3]s%%s\n' $status
echo o >/proc/sysrq-trigger
sleep 60
`

// runScript boots the disk in a virtual machine, where the script is root and this computer is out of its reach.
// The machine's only way out is a proxy that leads to the public internet.
func (b builder) runScript(ctx context.Context) error {
	b.Stage("running the script in a virtual machine")
	ctx, cancel := context.WithTimeoutCause(ctx, scriptTimeout, fmt.Errorf("the script did not end within %s",
		text.Duration(scriptTimeout)))
	defer cancel()
	forward, err := serveProxy(ctx, b.path("relays"))
	if err != nil {
		return err
	}
	asDisk := func(data []byte) []byte { return append(data, make([]byte, sector-len(data)%sector)...) }
	init := fmt.Appendf(nil, scriptInit, proxyInGuest, len(b.Script), statusMark, startMark)
	if err := errors.Join(b.write("init.img", asDisk(init)), b.write("script.img", asDisk(b.Script))); err != nil {
		return err
	}
	if booted, err := b.boot(ctx, "kvm", forward); booted || ctx.Err() != nil {
		return err
	}
	b.Stage("KVM does not work here; emulating, which is slower")
	_, err = b.boot(ctx, "tcg", forward)
	return err
}

// boot runs the guest to its end, and reports whether it came as far as the script.
func (b builder) boot(ctx context.Context, accel, forward string) (booted bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	hangs := time.AfterFunc(kvmBootTimeout, cancel)
	if accel != "kvm" {
		hangs.Stop()
	}
	forward = strings.ReplaceAll(forward, ",", ",,") // That is how QEMU's options quote a comma.
	cmd := exec.CommandContext(ctx, emulator,
		"-no-user-config", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio", "-sandbox", "on",
		"-accel", accel, "-cpu", "max", "-smp", "2", "-m", "2G",
		"-kernel", "root/vmlinuz", "-initrd", "root/initrd.img", "-append",
		"root=PARTUUID="+b.rootID+" rw quiet loglevel=1 console=ttyS0 panic=-1 net.ifnames=0 init=/bin/sh -- /dev/vdb",
		"-drive", "if=virtio,format=raw,file="+diskFile,
		"-drive", "if=virtio,format=raw,readonly=on,file=init.img",
		"-drive", "if=virtio,format=raw,readonly=on,file=script.img",
		"-netdev", "user,id=net,ipv6=off,restrict=on,guestfwd=tcp:"+proxyInGuest+"-cmd:"+forward,
		"-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci")
	var complaints strings.Builder
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = b.dir, &complaints, 5*time.Second
	console, err := cmd.StdoutPipe()
	if err != nil {
		return false, err
	}
	if err := cmd.Start(); err != nil {
		return false, err
	}
	status := b.showConsole(console, func() {
		booted = true
		hangs.Stop()
	})
	err = cmd.Wait()
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err != nil:
		err = fmt.Errorf("%s failed (%w): %.400s", emulator, err, firstError(complaints.String()))
	case status == "":
		err = errors.New("the virtual machine stopped before the script had ended; do not reboot or power off in it")
	case status != "0":
		err = fmt.Errorf("the script exited with %.10s, so no image was stored; its output is above", status)
	}
	return booted, err
}

// showConsole passes on the guest's lines until it has stopped, and returns the exit status that it reported.
func (b builder) showConsole(console io.Reader, onStart func()) (status string) {
	lines := bufio.NewReader(console)
	for shown := 0; ; shown++ {
		line, _, err := lines.ReadLine() // A long line comes in parts.
		if err != nil {
			return status
		}
		if reported, isStatus := strings.CutPrefix(string(line), statusMark); isStatus {
			status = reported
		} else if string(line) == startMark {
			onStart()
		} else if status == "" && len(line) > 0 && shown < maxShown {
			b.Stage("script: " + text.Line(string(line)))
		}
	}
}
