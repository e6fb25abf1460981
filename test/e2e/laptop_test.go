//go:build linux && integration

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	// hostInGuest is the host's address on a guest's network, where nothing else can be reached.
	hostInGuest = "10.0.2.100"
	bootLimit   = 5 * time.Minute
)

// A laptop is a QEMU guest with a SATA disk, an Intel network card, and a person at its serial port.
type laptop struct {
	*process
	keyboard io.Writer
	read     int
}

// bootLaptop boots laptop.img, or the stick if one is given.
func (r *rig) bootLaptop(firmware, stick string) *laptop {
	r.t.Helper()
	network := "user,model=e1000,restrict=on"
	for _, port := range []int{r.port, r.port + 1} {
		network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:socat - TCP:127.0.0.1:%[2]d", hostInGuest, port)
	}
	args := []string{"-no-reboot", "-nic", network}
	if stick != "" {
		args = append(args, "-device", "qemu-xhci", "-drive", "if=none,id=medium,format=raw,file="+stick,
			"-device", "usb-storage,id=stick,drive=medium,bootindex=1")
	}
	return r.startLaptop(firmware, "laptop.img", args...)
}

// startLaptop starts QEMU with more arguments, and with the disk in file unless that is empty.
func (r *rig) startLaptop(firmware, file string, args ...string) *laptop {
	r.t.Helper()
	args = append(args, "-accel", "tcg", "-machine", "q35", "-m", "1024", "-display", "none", "-serial", "stdio")
	if file != "" {
		args = append(args, "-monitor", "unix:monitor,server,nowait",
			"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+file,
			"-device", "ide-hd,drive=disk,bus=ide.0,model=Old disk,bootindex=2,serial="+diskSerial)
	}
	if firmware == "UEFI" {
		args = append(args, "-bios", "/usr/share/ovmf/OVMF.fd")
	}
	cmd := r.command("qemu-system-x86_64", args...)
	l := &laptop{keyboard: must(cmd.StdinPipe())(r.t)}
	l.process = start(r.t, cmd)
	l.waitLimit = bootLimit
	r.t.Cleanup(func() {
		if screen := l.stdout.String(); r.t.Failed() {
			r.t.Logf("the last on the serial port:\n%s", screen[max(0, len(screen)-3000):])
		}
	})
	return l
}

// tellQEMU gives a command to the monitor of the laptop that has a disk.
func (r *rig) tellQEMU(command string) {
	r.t.Helper()
	r.start("sh", "-c", `echo "$0" | socat -t 2 - unix:monitor`, command).exits(0)
}

// expect waits for text, and returns what came since the last call.
func (l *laptop) expect(text string) (before string) {
	l.t.Helper()
	within(l.t, l.waitLimit, "the laptop shows "+text, func() (found bool) {
		before, _, found = strings.Cut(l.stdout.String()[l.read:], text)
		return found
	})
	l.read += len(before) + len(text)
	return before
}

// answer types a line, and checks all that is shown up to the next prompt.
func (l *laptop) answer(line, prompt string, want ...string) {
	l.t.Helper()
	must(io.WriteString(l.keyboard, line+"\n"))(l.t)
	shown := l.expect(prompt)
	for _, text := range want {
		if !strings.Contains(shown, text) {
			l.t.Fatalf("after %q the laptop did not show %q", line, text)
		}
	}
}

func (r *rig) runsAJob(firmware string) {
	r.t.Helper()
	l := r.bootLaptop(firmware, "")
	within(r.t, bootLimit, "the laptop is idle", func() bool { return r.stateOf("laptop") == "idle" })
	r.sh(`python3 -c 'import pip; print(6 * 7)'; cat "/opt/my notes.txt"; echo done > result`, "--on", "laptop").exits(0).
		prints("42\nfrom the host\n")
	if got := r.read("playpen-out/last/result"); got != "done\n" {
		r.t.Fatalf("the job's output is %q", got)
	}
	l.kill()
	eventually(r.t, "the laptop is offline", func() bool { return r.stateOf("laptop") == "offline" })
}

func TestALaptopsLife(t *testing.T) {
	t.Parallel()
	const prompt = "rescue> "
	r := newRig(t)
	r.playpen("init", "--address", hostInGuest, "--listen", "127.0.0.1", "--port", strconv.Itoa(r.port)).exits(0)
	r.serve()
	password := must(os.Open(r.path(r.write("password", "correct horse\n"))))(t)
	defer password.Close()
	fillRescueCache(t)
	keylessDisk(t)
	rescue := tutorialStep(t, "laptop", "playpen-reimage rescue")
	rescue.check(r.debian(password, rescue.args("--wifi", "Café")...))
	r.debian(nil, "build", "--for", "laptop", "--size", "2GiB", "--file",
		r.write("notes", "from the host\n")+":/opt/my notes.txt", "clean").exits(0)
	// The laptop's disk is larger than the image.
	check(t, os.Truncate(r.path(r.write("laptop.img", "")), 2<<30+64<<20))
	r.start("playpen-reimage", "restore", "--yes", "clean", "laptop.img").exits(0)
	t.Log("built")
	r.runsAJob("BIOS")
	t.Log("ran a job by BIOS")

	disk := must(os.OpenFile(r.path("laptop.img"), os.O_WRONLY, 0))(t)
	for _, offset := range []int64{0, 16 << 20, 300 << 20, 2 << 30} {
		must(disk.WriteAt(bytes.Repeat([]byte("wrecked!"), 1<<20), offset))(t)
	}
	check(t, disk.Close())
	pristine := must(exec.Command("cksum", r.path("stick.img")).Output())(t)

	// Nothing is recorded yet, so the first reset needs the menu. It needs no word on the host.
	reset := r.startReset().says("Type restore there")
	l := r.bootLaptop("UEFI", "stick.img")
	l.expect("no disk has been recorded")
	t.Log("booted the stick by UEFI")
	l.answer("restore", "[y/N] ", "disk: /dev/sd", "Old disk", diskSerial, "image: clean")
	l.answer("y", prompt, "restored /dev/sd")
	l.answer("poweroff", "take the stick out")
	l.exits(0)
	r.start("playpen-reimage", "verify", "clean", "laptop.img").exits(0)
	t.Log("restored")
	r.runsAJob("UEFI")
	t.Log("ran a job by UEFI")
	reset.exits(0)
	if got := r.history("last"); !strings.HasPrefix(got.To, "image clean@sha256:") || got.How != "by_hand" {
		t.Fatalf("the receipt says %+v", got)
	}

	// From then on, nobody types.
	reset = r.startReset().says("Take the stick out when it says so")
	l = r.bootLaptop("BIOS", "stick.img")
	l.expect("restoring in 1s")
	reset.says(" left")
	l.expect("take the stick out now")
	reset.says("waiting for its stick to be taken out")
	r.tellQEMU("device_del stick")
	l.expect("restarting")
	l.exits(0)
	r.start("playpen-reimage", "verify", "clean", "laptop.img").exits(0)
	t.Log("restored with nobody typing")

	// A small disk, since an emulated processor compresses slowly.
	check(t, os.Remove(r.path("laptop.img")))
	r.start("playpen-reimage", "capture", "sample", sampleDisk(t)).exits(0)
	r.start("playpen-reimage", "restore", "sample", "laptop.img").exits(0)
	l = r.bootLaptop("BIOS", "stick.img")
	l.expect(prompt)
	t.Log("booted the stick by BIOS")
	l.answer("capture", prompt, "the host is not waiting for this disk")
	operator := r.start("playpen-reimage", "capture", "mine", "--from", "laptop").says("waiting for laptop")
	l.answer("capture", prompt, "sent /dev/sd")
	operator.exits(0)
	l.answer("verify", "Which image? ", "1  clean", "2  mine")
	l.answer("2", prompt, "is identical to mine")

	// The guest has no radio, so this shows only that the drivers and settings are there.
	l.answer("shell", "# ")
	l.answer(`modprobe -a iwlwifi ath9k ath10k_pci rtw88_8822be brcmfmac r8169 nvme && ls /lib/firmware/iwlwifi-7265D-* && cat /etc/wpa_supplicant/playpen.conf; exit`,
		prompt, ".ucode", "ssid=436166c3a9")
	l.kill()
	r.start("playpen-reimage", "verify", "mine", "laptop.img").exits(0)
	if now := must(exec.Command("cksum", r.path("stick.img")).Output())(t); !bytes.Equal(now, pristine) {
		t.Error("the stick was written to")
	}
}

func TestAnImageForNoMachineHoldsNoKey(t *testing.T) {
	t.Parallel()
	disk := keylessDisk(t)
	if !strings.Contains(inImage(t, disk, "cat /etc/systemd/logind.conf.d/playpen.conf"), "HandleLidSwitch=ignore") {
		t.Fatal("the lid is not ignored, or the image cannot be read")
	}
	for _, path := range []string{
		"/etc/machine-id", "/var/lib/dbus/machine-id", "/var/lib/systemd/random-seed", "/etc/ssh/ssh_host_ed25519_key",
		"/var/lib/playpen-runner/identity.json", "/etc/wpa_supplicant/playpen.conf", "/etc/apt/apt.conf.d/99mmdebstrap",
	} {
		if content := inImage(t, disk, "cat "+path); content != "" {
			t.Errorf("%s holds %.100q", path, content)
		}
	}
	if out := must(exec.Command("sgdisk", "-v", disk).Output())(t); !bytes.Contains(out, []byte("No problems found")) {
		t.Errorf("sgdisk says %s", out)
	}
}
