//go:build linux && integration

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// machineWith starts a host, and a runner in a mount namespace of its own, which root first arranges with a script.
func (r *rig) machineWith(script string) {
	r.t.Helper()
	r.init()
	r.serve()
	m := r.join("laptop")
	user := "0"
	if r.user != nil {
		user = strconv.Itoa(int(r.user.Uid))
	}
	script += "\n" + `exec setpriv --reuid "$0" --regid "$0" --clear-groups "$1"`
	cmd := r.command("unshare", "--mount", "sh", "-ec", script, user, filepath.Join(bin, "playpen-runner"))
	cmd.SysProcAttr.Credential = nil
	cmd.Env = append(cmd.Env, "PLAYPEN_RUNNER_HOME="+string(m.home))
	start(r.t, cmd).says("connected to the host")
}

// openEnds puts in dir a socket of each kind and a named pipe with words in it, all open to every user.
func (r *rig) openEnds(dir string) {
	t, stream, datagram, pipe := r.t, r.path(dir+"/stream"), r.path(dir+"/datagram"), r.path(dir+"/pipe")
	listener := must(net.Listen("unix", stream))(t)
	receiver := must(net.ListenPacket("unixgram", datagram))(t)
	check(t, unix.Mkfifo(pipe, 0o666))
	end := must(os.OpenFile(pipe, os.O_RDWR, 0))(t)
	must(end.WriteString("words"))(t)
	t.Cleanup(func() {
		listener.Close()
		receiver.Close()
		end.Close()
	})
	for _, path := range []string{stream, datagram, pipe} {
		check(t, os.Chmod(path, 0o777))
	}
	r.write(dir+"/ready", "readable")
}

// tryEnds prints which of the things that openEnds makes have another end, in each folder that it is given.
const tryEnds = `import os, socket, sys, time

def reached(folder):
    tries = {
        "stream": lambda path: socket.socket(socket.AF_UNIX).connect(path) is None,
        "datagram": lambda path: socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"x", path),
        "pipe": lambda path: os.open(path, os.O_WRONLY | os.O_NONBLOCK),
        "words": lambda path: os.read(os.open(folder + "/pipe", os.O_RDONLY | os.O_NONBLOCK), 5),
    }
    for name, attempt in tries.items():
        try:
            if attempt(folder + "/" + name):
                yield name
        except OSError:
            pass

for folder in ("/tmp", "/work", "/dev/shm", os.environ["HOME"]):
    stream, datagram = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    stream.bind(folder + "/stream"), stream.listen(), datagram.bind(folder + "/datagram")
    os.mkfifo(folder + "/pipe"), os.write(os.open(folder + "/pipe", os.O_RDWR), b"words")
    assert len(list(reached(folder))) == 4, folder
print("its own work")

for folder in sys.argv[1:]:
    while "ready" not in os.listdir(folder):
        time.sleep(0.01)
    print(open(folder + "/ready").read(), *reached(folder))
`

func TestMachinesSocketsAndPipesLeadNowhere(t *testing.T) {
	asRootAndUser(t, func(t *testing.T, r *rig, _ bool) {
		for _, dir := range []string{"opt/a", "opt/b, c:d", "opt/late", "usr", "etc", "mounted"} {
			check(t, os.MkdirAll(r.path(dir), 0o755))
		}
		for _, dir := range []string{"opt", "opt/a", "usr", "etc", "mounted"} {
			r.openEnds(dir)
		}
		r.machineWith(`mount --bind opt /opt; mount --bind mounted "/opt/b, c:d"
			mount --bind usr /usr/local/src; mount --bind etc /etc/ld.so.conf.d`)
		folders := []string{"/opt", "/opt/a", "/opt/b, c:d", "/usr/local/src", "/etc/ld.so.conf.d", "/opt/late"}
		job := r.playpen(append([]string{"run", r.write("try.py", tryEnds)}, folders...)...).shows("its own work\n")
		r.openEnds("opt/late")
		job.exits(0).prints("its own work\n" + strings.Repeat("readable\n", len(folders)))
	})
}

// Root's runner has cgroups here, and an ordinary user's has none.
func TestProgramsSeeTheJobsLimits(t *testing.T) {
	asRootAndUser(t, func(t *testing.T, r *rig, _ bool) {
		r.machineWith(fmt.Sprintf("mount --bind %q /opt", fetched(t, "duckdb")))
		limited := func(script string) *process { return r.sh(script, "--memory", "400M", "--cpus", "1").exits(0) }

		jvms := strings.Split(limited(`for java in $(realpath /usr/lib/jvm/*/bin/java | sort -u); do
			$java -XX:+PrintFlagsFinal -XshowSettings:system -version 2>&1 |
				awk '$2 == "MaxHeapSize" { heap = $4 } /Effective CPU Count/ { cpus = $4 } END { print heap, cpus }'
			done`).line(), "\n")
		for _, jvm := range jvms {
			var heap, processors int
			if _, err := fmt.Sscan(jvm, &heap, &processors); err != nil || heap > 200<<20 || processors != 1 {
				t.Errorf("a JVM's heap and processors are %q", jvm)
			}
		}
		// DuckDB allows itself four fifths of the memory.
		limited(`PYTHONPATH=/opt python3 -c "import duckdb
print(*duckdb.sql(\"select current_setting('memory_limit'), current_setting('threads')\").fetchall()[0])"`).
			prints("320.0 MiB 1\n")
		limited(`node -p 'process.constrainedMemory() >> 20'`).prints("400\n")
		limited(`lscpu --parse=core | grep -c -m1 '^[0-9]'`).prints("1\n")
	})
}

func TestDevTTYIsOnlyTheJobsOwnTerminal(t *testing.T) {
	asRootAndUser(t, func(_ *testing.T, r *rig, _ bool) {
		r.sh(`script -qec 'printf heard >/dev/tty' /dev/null; echo lost >/dev/tty`, "--local").
			fails().prints("heard").says("No such device or address")
	})
}

// ownEtc lets the rest of a script change /etc, in its mount namespace alone.
const ownEtc = `mkdir changes; mount -t tmpfs none changes; cp -a /etc changes; mount --bind changes/etc /etc
`

func TestPackagedSettingsShowAndSecretsDoNot(t *testing.T) {
	asRootAndUser(t, func(_ *testing.T, r *rig, _ bool) {
		r.machineWith(ownEtc + `umask 022
			echo '<!-- swordfish -->' >>/etc/maven/settings.xml
			for file in maven/added pip.conf npmrc environment; do echo swordfish >/etc/$file; done
			umask 077`)
		r.sh(`mvn --version | grep -o 'Apache Maven'; grep -rls swordfish /etc; cut -d: -f1 /etc/passwd`).
			exits(0).prints("Apache Maven\nplaypen\nnobody\n")
	})
}

// otherSystems builds a root with this system's /usr, in which Go, Nix and the certificates are laid out as
// their installers and Fedora do it, and moves into that root.
const otherSystems = `umask 022
mkdir new; mount -t tmpfs -o mode=755 none new; here=$PWD; cd new
for dir in usr dev proc sys; do mkdir $dir; mount --rbind /$dir $dir; done
for dir in "$here" "${1%/*}"; do mkdir -p ".$dir"; mount --bind "$dir" ".$dir"; done
cp -a /bin /sbin /lib* .
program() { mkdir -p "${1%/*}"; printf '#!/bin/sh\necho %s\n' "$2" >"$1"; chmod +x "$1"; }

mount -t tmpfs -o mode=755 none usr/local
program usr/local/go/bin/gofmt "from Go"

program nix/store/abc-hello/bin/nix-hello "from Nix"
mkdir -p nix/store/def-profile/bin nix/var/nix/profiles nix/var/nix/daemon-socket
ln -s /nix/store/abc-hello/bin/nix-hello nix/store/def-profile/bin
ln -s /nix/store/def-profile nix/var/nix/profiles/default-1-link
ln -s default-1-link nix/var/nix/profiles/default

mkdir -p etc/ssl etc/pki/tls/certs etc/pki/tls/private etc/pki/java
mkdir -p etc/pki/ca-trust/extracted/pem etc/pki/ca-trust/extracted/java
cp -a /etc/alternatives etc
echo bundle >etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
echo keystore >etc/pki/ca-trust/extracted/java/cacerts
echo settings >etc/pki/tls/openssl.cnf
echo key >etc/pki/tls/private/localhost.key
ln -s ../../ca-trust/extracted/pem/tls-ca-bundle.pem etc/pki/tls/certs/ca-bundle.crt
ln -s /etc/pki/ca-trust/extracted/java/cacerts etc/pki/java/cacerts
ln -s ../pki/tls/certs etc/ssl/certs

mkdir old; pivot_root . old; cd /; umount -l old`

func TestOtherSystemsLayouts(t *testing.T) {
	asRootAndUser(t, func(_ *testing.T, r *rig, _ bool) {
		r.machineWith(otherSystems)
		r.sh(`nix-hello; PATH=${PATH#*:/bin:} gofmt; ls /nix/var/nix
			cd /etc; cat ssl/certs/ca-bundle.crt pki/java/cacerts pki/tls/openssl.cnf; ls pki/tls`).
			exits(0).prints("from Nix\nfrom Go\nprofiles\nbundle\nkeystore\nsettings\ncerts\nopenssl.cnf\n")
	})
}
