//go:build linux && integration

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"playpen/provisioning/qemu/guest"
	"playpen/test/pvetest"
)

// qemus counts the QEMU processes that run in the rig's folder.
func (r *rig) qemus() (n int) {
	for _, dir := range must(filepath.Glob("/proc/[0-9]*"))(r.t) {
		exe, _ := os.Readlink(dir + "/exe")
		if cwd, _ := os.Readlink(dir + "/cwd"); strings.HasPrefix(cwd, r.dir) && strings.Contains(exe, "qemu-system") {
			n++
		}
	}
	return n
}

func patient(p *process) *process {
	p.waitLimit = bootLimit
	return p
}

func TestLocalVMsResetThemselves(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.keylessImage("clean")
	// Whether KVM works differs between machines, so here it never does.
	wrapper := r.write("path/qemu-system-x86_64",
		fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *'accel kvm'*) echo 'no KVM today' >&2; exit 1; esac\nexec %s \"$@\"\n",
			must(exec.LookPath("qemu-system-x86_64"))(t)))
	check(t, os.Chmod(r.path(wrapper), 0o755))
	r.programs = r.path("path") + ":"
	setup := func(more ...string) *process {
		return patient(r.start("playpen-reimage", append([]string{"setup", "vm", "--driver", "qemu", "--image", "clean",
			"--memory", "768M", "--cpus", "1"}, more...)...))
	}
	r.addWheels("--platform", "3.13.5/x86_64/glibc-2.41", r.wheel("app", "1.0")).exits(0)
	setup("--accel", "kvm").fails().says("no KVM today")
	setup("--when", "every-run").exits(0).says("KVM does not work here", "preparing the wheel set default",
		"a VM starts under TCG")
	// No VM can fetch the set now, so each must have it from the saved one.
	r.write(r.wheelInShare("app"), "damaged")
	if r.qemus() != 0 {
		t.Error("setup left a VM running")
	}
	serve := r.serve()
	r.awaitIdle("vm")
	keyOf := func() string { return decode[[]struct{ Key string }](r.playpen("machines", "--json"))[0].Key }
	oldKey := keyOf()

	const draw = "head -c 16 /dev/urandom | od -An -tx1; "
	wreck := decode[report](r.sh(draw+
		`set -e; id -u; echo kept > result; `+uploadedOutput+`; cp /var/lib/playpen-runner/identity.json .; echo x > /planted
		printf '[Service]\nExecStart=/usr/bin/sleep 9999\n' > /etc/systemd/system/planted.service; systemctl start planted
		rm -rf /usr/bin; test ! -e /bin/ls`, "--unconfined", "--json").exits(0))
	next := decode[report](r.sh(draw+
		`ls /planted /etc/systemd/system/planted.service; systemctl is-active planted; python3 -c 'print(42)'; date +%s`,
		"--unconfined", "--json").exits(0))
	first, second := strings.Split(wreck.Stdout, "\n"), strings.Split(next.Stdout, "\n")
	if first[1] != "0" || second[1] != "inactive" || second[2] != "42" ||
		r.read(filepath.Join(wreck.OutDir, "result")) != "kept\n" {
		t.Errorf("%+v\n%+v", wreck, next)
	}
	if first[0] == second[0] {
		t.Errorf("two guests drew %s", first[0])
	}
	if clock := time.Unix(must(strconv.ParseInt(second[3], 10, 64))(t), 0); time.Since(clock).Abs() > time.Hour {
		t.Errorf("the guest's clock says %v", clock)
	}
	if got := r.history(next.ID); !strings.HasPrefix(got.To, "image clean@sha256:") || got.RunsSince != 0 {
		t.Errorf("the receipt says %+v", got)
	}
	r.awaitIdle("vm")
	thief := r.machine("thief")
	r.write(thief.home.Identity(), r.read(filepath.Join(wreck.OutDir, "identity.json")))
	if thief.do("list", "--host", r.address()).fails().says("revoked"); keyOf() == oldKey {
		t.Error("the key was not replaced")
	}

	r.sh("app").exits(0).prints("ok\n")

	// A live workspace has the VM to itself until it is removed.
	r.playpen("start", "--on", "vm", "chat").exits(0)
	r.playpen("cell", "-c", "x = 21; open('/tmp/f', 'w').write('kept');", "chat").exits(0)
	r.playpen("cell", "-c", "x * 2", "chat").exits(0).prints("42\n")
	r.playpen("cp", "chat:/tmp/f", "-").exits(0).prints("kept")
	r.playpen("workspaces", "remove", "chat").exits(0)

	// It reaches the host's two ports, and no other of this test's.
	other := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer other.Close()
	probe := r.write("probe.py", `import socket, sys
for host in "10.0.2.100", "10.0.2.2":
    for port in sys.argv[1:]:
        s = socket.socket(); s.settimeout(3)
        print(s.connect_ex((host, int(port))) == 0)
`)
	r.playpen("run", "--unconfined", probe, strconv.Itoa(r.port+1), strconv.Itoa(other.Addr().(*net.TCPAddr).Port)).
		exits(0).prints("True\nFalse\nFalse\nFalse\n")
	// It is fenced, so the host makes its jobs' connections, and an unconfined job takes --allow.
	greeter := serveTCP(t, func(conn *net.TCPConn) { fmt.Fprintln(conn, "from the host") })
	greet := `python3 -c 'import socket; print(socket.create_connection(("127.0.0.1", ` + greeter + `)).makefile().read(), end="")'`
	r.sh(greet, "--host-port", greeter).exits(0).prints("from the host\n")
	r.sh(greet+`; python3 -c 'import urllib.request as u; u.urlopen("http://denied.invalid")'`,
		"--unconfined", "--allow", "allowed.invalid", "--host-port", greeter).
		fails().prints("from the host\n").says("network access to denied.invalid:80 was denied")
	if !r.isFenced("vm") {
		t.Error("the pool is not listed as fenced")
	}
	// The emulated processor is x86-64-v3, and the kernel has turned that on.
	r.sh("/lib64/ld-linux-x86-64.so.2 --help", "--unconfined").exits(0).shows("x86-64-v3 (supported")
	r.sh("echo o > /proc/sysrq-trigger; poweroff -ff; sleep 300", "--unconfined").exits(125).
		says("virtual machine stopped")

	// A pool, which takes no second boot.
	said := setup("--count", "2", "--when", "manual", "--sandboxed-only").exits(0).stderr.String()
	if strings.Contains(said, "booting") {
		t.Error(said)
	}
	r.awaitIdle("vm-1")
	r.awaitIdle("vm-2")
	a, b := r.sh(draw, "--on", "vm", "--json"), r.sh(draw, "--on", "vm", "--json")
	if a, b := decode[report](a.exits(0)), decode[report](b.exits(0)); a.Machine == b.Machine || a.Stdout == b.Stdout ||
		r.stateOf("vm") != "" || r.qemus() != 2 {
		t.Errorf("%d QEMUs\n%+v\n%+v", r.qemus(), a, b)
	}
	r.sh("true", "--on", "vm", "--unconfined").exits(125).says("does not permit")
	r.start("playpen-reimage", "remove", "clean").fails().says("the VMs of vm are made from clean")
	patient(r.start("playpen-reimage", "setup", "vm", "--driver", "qemu")).exits(0).
		prints("vm-1, vm-2: reset by the qemu driver, with the reset policy manual\n")
	r.start("playpen-reimage", "reset", "vm").exits(0)

	if serve.stop(); r.qemus() != 0 {
		t.Error("QEMU outlived the host's stop")
	}
	serve = r.serve()
	r.sh("true").exits(0)
	serve.kill()
	eventually(t, "no QEMU outlives the host's death", func() bool { return r.qemus() == 0 })
	r.serve()
	r.sh("true").exits(0)
	r.playpen("revoke", "vm").exits(0)
	eventually(t, "revoking has ended the pool", func() bool { return r.qemus() == 0 && r.stateOf("vm-1") == "" })
}

// TestProxmoxRollsBackARealGuest puts QEMU's own snapshots, with RAM, behind the double.
func TestProxmoxRollsBackARealGuest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init(`lost_after = "30s"`, `addresses = ["`+hostInGuest+`"]`)
	r.serve()
	// QEMU locks its backing file, and other tests capture the shared disk, so this guest has a copy.
	r.start("cp", "--sparse=always", keylessDisk(t), "base.img").exits(0)
	r.start("qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", "base.img", "guest.qcow2").exits(0)
	network := "user,model=virtio-net-pci,restrict=on"
	for _, port := range []int{r.port, r.port + 1} {
		network += fmt.Sprintf(",guestfwd=tcp:%s:%d-cmd:socat - TCP:127.0.0.1:%[2]d", hostInGuest, port)
	}
	r.start("qemu-system-x86_64", "-accel", "tcg", "-m", "512", "-display", "none", "-nic", network, "-drive",
		"if=virtio,file=guest.qcow2",
		"-qmp", "unix:monitor,server=on,wait=off", "-chardev", "socket,id=port,path=port,server=on,wait=off",
		"-device", "virtio-serial", "-device", "virtserialport,chardev=port,name="+guest.Port)
	dial := func(name string) (conn net.Conn) {
		eventually(t, "QEMU listens", func() bool {
			conn, _ = net.Dial("unix", r.path(name))
			return conn != nil
		})
		t.Cleanup(func() { conn.Close() })
		check(t, conn.SetDeadline(time.Now().Add(2*bootLimit)))
		return conn
	}
	port, monitor := dial("port"), dial("monitor")
	replies := json.NewDecoder(monitor)
	qmp := func(request string) error {
		_, err := io.WriteString(monitor, request)
		var reply struct{ Return, Error any }
		for err == nil && reply.Return == nil && reply.Error == nil {
			err = replies.Decode(&reply)
		}
		if said, _ := reply.Return.(string); said != "" || reply.Error != nil {
			return fmt.Errorf("%s: %+v", request, reply)
		}
		return err
	}
	human := func(command string) error {
		return qmp(`{"execute": "human-monitor-command", "arguments": {"command-line": "` + command + `"}}`)
	}
	check(t, qmp(`{"execute": "qmp_capabilities"}`))

	must(io.ReadFull(port, make([]byte, len(guest.Ready))))(t)
	check(t, json.NewEncoder(port).Encode(guest.Handover{
		Version: guest.Version, Invitation: r.playpen("invite", "--token", "box").line(), Seed: make([]byte, 32),
		Unconfined: true,
		UnixMilli:  time.Now().Add(-75 * time.Hour).UnixMilli(),
	}))
	r.awaitIdle("box")
	check(t, human("savevm golden"))
	pve := pvetest.New(t, pvetest.Hooks{Rollback: func(name string) error { return human("loadvm " + name) }})
	r.setUpProxmox(pve, "--when", "dirty").exits(0)

	r.sh("echo x > /usr/planted; sync; "+uploadedOutput, "--unconfined").exits(0).says("1 file")
	clock := patient(r.sh("test ! -e /usr/planted && date +%s | tee now")).line()
	off := time.Since(time.Unix(must(strconv.ParseInt(clock, 10, 64))(t), 0))
	if off < 74*time.Hour || r.read("playpen-out/last/now") != clock+"\n" {
		t.Errorf("the guest's clock is off by %v", off)
	}
	if got := r.history("last"); got != (history{"forced", "snapshot golden of Proxmox guest 100", 0}) {
		t.Errorf("the receipt says %+v", got)
	}
}
