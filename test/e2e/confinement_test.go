//go:build linux && integration

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// refused are calls with harmless arguments, to which a kernel without the filter would give another answer.
var refused = map[string]struct {
	number int
	args   string
	errno  string
}{
	"mounting":               {unix.SYS_MOUNT, "0, 1, 0, 0, 0", "EPERM"},
	"the new mount calls":    {unix.SYS_OPEN_TREE, "-1, 1, 0", "EPERM"},
	"unsharing a namespace":  {unix.SYS_UNSHARE, "0x10000000", "EPERM"},
	"cloning a namespace":    {unix.SYS_CLONE, "0x10000200, 0, 0, 0, 0", "EPERM"},
	"clone3":                 {unix.SYS_CLONE3, "0, 0", "ENOSYS"},
	"entering a namespace":   {unix.SYS_SETNS, "-1, 0", "EPERM"},
	"bpf":                    {unix.SYS_BPF, "-1, 0, 0", "EPERM"},
	"io_uring":               {unix.SYS_IO_URING_SETUP, "0, 0", "EPERM"},
	"keyrings":               {unix.SYS_KEYCTL, "-1", "EPERM"},
	"adding a key":           {unix.SYS_ADD_KEY, "0, 0, 0, 0, 0", "EPERM"},
	"perf events":            {unix.SYS_PERF_EVENT_OPEN, "0, 0, 0, 0, -1", "EPERM"},
	"userfaultfd":            {unix.SYS_USERFAULTFD, "-1", "EPERM"},
	"typing into a terminal": {unix.SYS_IOCTL, fmt.Sprint("-1, ", unix.TIOCSTI), "EPERM"},
	"the same, disguised":    {unix.SYS_IOCTL, fmt.Sprint("-1, ", 1<<32|unix.TIOCSTI), "EPERM"},
	"pasting into a console": {unix.SYS_IOCTL, fmt.Sprint("-1, ", unix.TIOCLINUX), "EPERM"},
	"a hypervisor's socket":  {unix.SYS_SOCKET, fmt.Sprint(unix.AF_VSOCK, ", -1, 0"), "EPERM"},
	"a firewall's socket":    {unix.SYS_SOCKET, fmt.Sprint(unix.AF_NETLINK, ", -1, ", unix.NETLINK_NETFILTER), "EPERM"},
}

// working are programs that must print ok.
var working = map[string]string{
	"subprocesses and threads": `python3 -c 'import subprocess, threading; threading.Thread(target=subprocess.run, args=(["echo", "ok"],)).start()'`,
	"multiprocessing":          `python3 -c 'import multiprocessing as m; print(*m.get_context("spawn").Pool(2).map(str, ["ok"]))'`,
	"a terminal of its own":    `python3 -c 'import os, pty; print("ok" * os.isatty(pty.openpty()[1]))'`,
	"a server of its own":      `python3 -c 'import socket as s; l = s.create_server(("", 8000)); s.create_connection(("localhost", 8000)); print("ok")'`,
	"gcc":                      `echo 'int puts(const char*); int main() { puts("ok"); }' | gcc -x c -o /tmp/a - && /tmp/a`,
	"Node":                     `node -e 'require("fs").promises.readdir("/").then(() => require("child_process").execSync("echo ok", {stdio: "inherit"}))'`,
	"git":                      `cd /tmp; git init -q -b main; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m ok; git log --format=%s`,
}

func asRootAndUser(t *testing.T, test func(t *testing.T, r *rig, root bool)) {
	t.Parallel()
	for name, root := range map[string]bool{"root": true, "user": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			if !root {
				r.asUser()
			}
			test(t, r, root)
		})
	}
}

func TestWhatAJobTries(t *testing.T) {
	asRootAndUser(t, func(t *testing.T, r *rig, root bool) {
		r.init()
		r.serve()
		r.join("laptop").start("--jobs", "2")
		for name, call := range refused {
			t.Run(name, func(t *testing.T) {
				r.in(t).sh(fmt.Sprintf(`python3 -c 'from ctypes import *; import errno
CDLL(None, use_errno=True).syscall(*map(c_long, (%d, %s))); print(errno.errorcode.get(get_errno()))'`, call.number,
					call.args)).exits(0).prints(call.errno + "\n")
			})
		}
		for name, script := range working {
			t.Run(name, func(t *testing.T) { r.in(t).sh(script).exits(0).prints("ok\n") })
		}
		t.Run("seeing the job beside it", func(t *testing.T) {
			r := r.in(t)
			r.sh(`touch mark /tmp/mark ~/mark /dev/shm/mark; ipcmk -Q >/dev/null
				exec python3 -c 'import socket, time; l = socket.create_server(("", 8000)); print("up"); time.sleep(300)'`).
				shows("up")
			r.sh(`find /work /tmp /home /dev/shm -name mark; grep -l 'time[.]sleep' /proc/[0-9]*/cmdline; sed 1d /proc/sysvipc/msg; grep :1F40 /proc/net/tcp; echo alone`).prints("alone\n")
		})
		runHogs(t, r)
		t.Run("files in a closed folder", func(t *testing.T) {
			// It goes on writing, since others may be freeing space on this file system.
			r.in(t).sh(`mkdir -m 300 /tmp/d; for i in $(seq 200); do head -c 4000000 /dev/zero >/tmp/d/$i; sleep 0.05; done`,
				"--disk", "8M").exits(137).says("out of disk")
		})
		t.Run("memory that is shared counts once", func(t *testing.T) {
			r.in(t).sh(`python3 -c 'import os, time; x = b"x" * (60 << 20); os.fork(); os.fork(); time.sleep(0.5)'`, "--memory",
				"128M").exits(0)
		})
		t.Run("more processors", func(t *testing.T) {
			r := r.in(t)
			got := decode[limitsResult](r.sh("true", "--json").exits(0)).Limits
			if (got["memory"] == "kernel") != root || (got["pids"] == "kernel") != root || got["cpus"] != "none" {
				t.Errorf("the limits were held as %v", got)
			}
			if root { // A busy machine can only make the share smaller.
				r.sh(`python3 -c 'import time
began, used = time.time(), time.process_time()
while time.time() < began + 2: pass
print(time.process_time() - used < 0.35)'`, "--cpus", "0.1").exits(0).prints("True\n")
				return
			}
			r.sh("nproc; taskset -c 0-1 true 2>/dev/null || echo held", "--cpus", "1").exits(0).prints("1\nheld\n")
			r.sh("echo ran", "--cpus", "0.5").exits(125).prints("").says("--cpus cannot be enforced")
		})
	})
}

func TestKilledRunnersCgroupsAreSweptUp(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	n := aeon()
	r.sh("echo up; exec sleep " + n).shows("up")
	var groups []string
	for _, dir := range must(filepath.Glob("/proc/[0-9]*"))(t) {
		if line, _ := os.ReadFile(dir + "/cmdline"); strings.Contains(string(line), n) {
			for line := range strings.Lines(r.read(dir + "/cgroup")) {
				if fields := strings.Split(strings.TrimSpace(line), ":"); strings.Contains(fields[2], "playpen-job-") {
					groups = append(groups, filepath.Join("/sys/fs/cgroup", fields[1], fields[2]))
					must(os.Stat(groups[len(groups)-1]))(t)
				}
			}
		}
	}
	m.runner.kill()
	m.start()
	eventually(t, "the job's cgroups are gone", func() bool {
		return !slices.ContainsFunc(groups, func(dir string) bool { _, err := os.Stat(dir); return err == nil })
	})
	if len(groups) == 0 {
		t.Error("the job had no cgroup")
	}
}
