//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
)

// startSSH starts an OpenSSH server with its defaults, and writes the file ssh_config. In it
// "fresh" makes a new connection each time, and "shared" uses one that is open.
func (r *rig) startSSH() {
	port := freePorts()
	r.do("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
	check(os.MkdirAll("/run/sshd", 0o755))
	check(os.Mkdir("empty", 0o755))
	// With that HOME, the login shell has no start-up files to read.
	write("sshd_config",
		fmt.Sprintf("ListenAddress %s\nHostKey %[2]s/key\nAuthorizedKeysFile %[2]s/key.pub\nStrictModes no\nPidFile none\n"+
			"PasswordAuthentication no\nSetEnv HOME=%[2]s/empty\nSubsystem sftp /usr/lib/openssh/sftp-server\n",
			loopback(1, port), r.dir))
	write("known_hosts", "bench "+string(must(os.ReadFile("key.pub"))))
	write("ssh_config", fmt.Sprintf("HostName 127.0.0.1\nPort %d\nHostKeyAlias bench\nIdentityFile %[2]s/key\n"+
		"UserKnownHostsFile %[2]s/known_hosts\n"+
		"BatchMode yes\nHost shared\nControlPath %[2]s/control\n", port, r.dir))
	r.start(must(exec.LookPath("sshd")), "-D", "-f", "sshd_config")
	await("sshd listens", func() bool { return !isFree(port) })
	r.start("ssh", "-F", "ssh_config", "-MN", "shared")
	await("the shared connection is open", func() bool { return exists("control") })
}

// ssh runs ssh, scp or sftp against that server.
func (r *rig) ssh(program string, args ...string) string {
	return r.do(program, append([]string{"-q", "-F", r.path("ssh_config")}, args...)...)
}

// podman returns the words that start a container, whose image is this machine's Python and nothing else.
func (r *rig) podman() []string {
	stdlib := strings.TrimSpace(r.do("python3", "-c", "import os; print(os.path.dirname(os.__file__))"))
	r.do("sh", "-c",
		`{ echo "$0"; command -v python3; ldd "$(command -v python3)" | grep -o '/[^ ]* (' | cut -d' ' -f1; } |
		cut -c2- | tar -chf image.tar --exclude test --exclude sitecustomize.py -C / -T -`, stdlib)
	own := []string{
		"--root", r.path("podman"), "--runroot", r.path("podman-run"), "--cgroup-manager", "cgroupfs", "--events-backend",
		"none",
	}
	r.do("podman", append(own, "import", "--quiet", "image.tar", "localhost/python")...)
	r.cleanups = append(r.cleanups, func() { _ = exec.Command("umount", r.path("podman/overlay")).Run() })
	// The limits are ones that a machine can grant even where root may not raise them.
	return append(own, "run", "--rm", "--network", "none", "--ulimit", "nofile=1024:1024", "--ulimit", "nproc=1024:1024",
		"--volume", r.path("far")+":/work", "--workdir", "/work", "localhost/python")
}
