//go:build linux && amd64 && integration

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

const guestPrompt = "guest> "

// plainDebian makes plain.img from the shared install, less all that Playpen added to run
// jobs or to stay awake. It gains BusyBox's wget, and a root shell on the serial port.
func (r *rig) plainDebian() {
	r.t.Helper()
	const system = "/etc/systemd/system/"
	r.start("cp", "--sparse=always", keylessDisk(r.t), "plain.img").exits(0)
	edits := "write /bin/busybox /usr/bin/wget\nmkdir " + system + "user@.service.d\n"
	for path, content := range map[string]string{
		// In place of the login, which gives up on the port when udev is slow.
		system + "serial-getty@ttyS0.service": "[Unit]\nAfter=systemd-logind.service " +
			"systemd-networkd.service\n[Service]\nExecStart=/bin/sh -c 'stty -echo; exec sh'\n" +
			"StandardInput=tty\nTTYPath=/dev/ttyS0\nKillSignal=SIGHUP\nEnvironment=\"PS1=" + guestPrompt + "\"\n",
		// What libpam-systemd would do.
		system + "user@.service.d/login.conf": "[Service]\nEnvironment=XDG_RUNTIME_DIR=/run/user/%i\n",
	} {
		edits += fmt.Sprintf("write %s %s\n", r.write(filepath.Base(path), content), path)
	}
	// Only to boot sooner.
	for _, unit := range []string{"systemd-resolved", "getty@tty1", "getty-static", "ldconfig", "modprobe@",
		"systemd-fsck-root", "systemd-journal-catalog-update"} {
		edits += fmt.Sprintf("symlink %s%s.service /dev/null\n", system, unit)
	}
	for _, file := range []string{
		"/usr/local/bin/playpen-runner", "/etc/udev/rules.d/80-playpen-guest.rules",
		"/etc/systemd/logind.conf.d/playpen.conf",
		system + "playpen-runner.service", system + "playpen-runner.service.d/image.conf", system + "playpen-guest.service",
		system + "multi-user.target.d/playpen.conf", system + "sleep.target", system + "suspend.target",
	} {
		edits += "rm " + file + "\n"
	}
	r.start("debugfs", "-w", "-f", r.write("edits", edits), "plain.img?offset=18874368").exits(0)
}

// bootPlain boots plain.img with programs.tar as a second disk. Its downloads go to that address.
func (r *rig) bootPlain(download string) *laptop {
	r.t.Helper()
	network := "user,model=virtio-net-pci,restrict=on"
	for i, to := range []string{r.address(), fmt.Sprint("127.0.0.1:", r.port+1), download} {
		network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:socat - TCP:%s", hostInGuest, r.port+i, to)
	}
	cmd := r.command("qemu-system-x86_64", "-accel", "tcg", "-m", "768", "-display", "none", "-serial", "stdio",
		"-no-reboot", "-nic", network,
		"-drive", "if=virtio,format=raw,cache=unsafe,file=plain.img", "-drive", "if=virtio,format=raw,file=programs.tar")
	l := &laptop{keyboard: must(cmd.StdinPipe())(r.t)}
	l.process = start(r.t, cmd)
	l.waitLimit = buildLimit
	r.t.Cleanup(func() {
		if screen := l.stdout.String(); r.t.Failed() {
			r.t.Logf("the last on the serial port:\n%s", screen[max(0, len(screen)-3000):])
		}
	})
	l.expect(guestPrompt)
	return l
}

// does types a command, which must exit with status and show each text.
func (l *laptop) does(status int, command string, want ...string) {
	l.t.Helper()
	l.answer(command+`; echo "status $?."`, guestPrompt, append(want, fmt.Sprintf("status %d.", status))...)
}

func TestPlainDebianJoinsByOneLine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.plainDebian()
	r.start("tar", "-cf", "programs.tar", "-C", bin, "playpen", "playpen-serve", "playpen-runner").exits(0)
	r.playpen("init", "--address", hostInGuest, "--listen", "127.0.0.1", "--port", strconv.Itoa(r.port)).exits(0)
	r.serve()
	invite := r.playpen("invite", "laptop").says("waiting for laptop").shows("\n")
	line := strings.TrimSpace(invite.stdout.String())

	var honest atomic.Bool
	network := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d%s", r.port+2, request.URL.Path))
		if err != nil {
			t.Error(err)
			return
		}
		defer response.Body.Close()
		program, _ := io.ReadAll(response.Body)
		if !honest.Load() {
			program[len(program)-1] ^= 1 // Where it would not keep the program from working.
		}
		_, _ = w.Write(program)
	}))
	defer network.Close()
	l := r.bootPlain(network.Listener.Addr().String())
	const (
		lid = "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager " +
			"HandleLidSwitch"
		traces = `echo "traces $(find /etc /usr/local /tmp -name '*playpen-runner*' ! -type d -o -name 'tmp.*' | wc -l)."`
	)
	l.does(0, lid+"; "+traces, `"suspend"`, "traces 0.")
	t.Log("booted")

	l.does(0, "until ip route | grep -q 10.0.2; do sleep 1; done")
	l.does(1, line, "wrong SHA-256 and was not run")
	if l.does(1, traces+"; test -e /var/lib/playpen-runner", "traces 0."); r.stateOf("laptop") != "" {
		t.Fatal("a changed runner has joined")
	}
	honest.Store(true)
	l.does(0, line, "laptop takes jobs")
	invite.exits(0).says("laptop is ready")
	runsAJob := func(name string) {
		t.Helper()
		got := decode[struct {
			report
			Limits map[string]string
		}](patient(r.sh("echo "+name+" | tee result", "--on", name, "--cpus", "1", "--json")).exits(0))
		if got.Stdout != name+"\n" || r.read("playpen-out/last/result") != name+"\n" ||
			fmt.Sprint(got.Limits) != "map[cpus:kernel disk:watched memory:kernel pids:kernel]" {
			t.Fatalf("%+v", got)
		}
	}
	runsAJob("laptop")
	l.does(0, lid, `"ignore"`)
	l.does(1, "/lib/systemd/systemd-sleep suspend", "disabled by configuration")
	t.Log("joined")

	l.does(0, "playpen-runner install --allow-unconfined")
	// A new QEMU gets through the firmware much sooner than one that is reset.
	l.answer("systemctl reboot", "Restarting system")
	l.exits(0)
	l = r.bootPlain(network.Listener.Addr().String())
	within(t, bootLimit, "the laptop is idle", func() bool { return r.stateOf("laptop") == "idle" })
	runsAJob("laptop")
	patient(r.sh("id -u", "--unconfined")).exits(0).prints("0\n")
	t.Log("rebooted")

	l.does(0, "playpen-runner uninstall && "+traces+" && "+lid, "traces 0.", `"suspend"`)
	eventually(t, "the laptop is offline", func() bool { return r.stateOf("laptop") == "offline" })

	// An ordinary user, with paths that a unit must quote.
	l.does(0, `rm -r /var/lib/playpen-runner; H='/home/ann $USER 100%'; B='/opt/é $HOME %h'; useradd -m -d "$H" ann && mkdir "$B" && tar -xf /dev/vdb -C "$B"`)
	l.does(0, `ann() { setpriv --reuid ann --regid ann --clear-groups env HOME="$H" XDG_RUNTIME_DIR=/run/user/1000 PLAYPEN_HOME="$H/\"a\\b\"" PATH="$B:$PATH" "$@"; }`)
	token := r.playpen("invite", "--token", "desk").line()
	l.does(1, "ann playpen-runner join --install "+token, "with sudo")
	l.does(0, "ann playpen-runner join "+token+
		` && SUDO_USER=ann "$B/playpen-runner" install && systemctl show -p User playpen-runner`, "User=1000")
	within(t, bootLimit, "the desk is idle", func() bool { return r.stateOf("desk") == "idle" })
	runsAJob("desk")
	t.Log("ran as a user")

	l.does(1, "ann playpen init && ann playpen-serve install", "log in as this user")
	l.does(0, "systemctl start user@1000 && ann playpen-serve install && ann playpen-serve install",
		"running as a service", "enable-linger")
	l.does(0, "ann systemctl --user is-enabled playpen-serve && ann playpen-serve uninstall && ann playpen-serve "+
		"uninstall && ann playpen machines",
		"is removed", "not installed", "playpen-serve is not running")
}
