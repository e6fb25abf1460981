//go:build linux && integration && slow

package e2e

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
)

// prepare is a script for `build --run`. It tries the host's own port, directly and through its proxy.
const prepare = "\ufeff" + `id -u > /opt/made; cat /opt/notes >> /opt/made; useradd guest` + "\r\n" + `
for host in 127.0.0.1 localhost 10.0.2.2 ` + hostOnLAN + `; do
	python3 - $host <<'END'
import socket, sys, urllib.request
directly = lambda: socket.create_connection((sys.argv[1], %[1]d), 1)
by_proxy = lambda: urllib.request.urlopen("http://%%s:%[1]d" %% sys.argv[1], timeout=9)
for reach in directly, by_proxy:
    try: reach(); print("reached", sys.argv[1])
    except OSError as e: print(e)
END
done
`

// Nobody logs in to this laptop, or types on it.
func TestTheWholeLifeOfABuiltMachine(t *testing.T) {
	t.Parallel()
	later := must(laterRunner())(t)
	n := newHomeLAN(t)
	bait := must(net.Listen("tcp", ":0"))(t)
	defer bait.Close()
	script := n.write("prepare", fmt.Sprintf(prepare, bait.Addr().(*net.TCPAddr).Port))
	n.write("notes", "first\n")
	built := n.debian(nil, "build", "--for", "laptop", "--size", "2GiB", "--allow-unconfined",
		"--file", "notes:/opt/notes", "--run", script, "clean").exits(0).says("403")
	if strings.Contains(built.stderr.String(), "reached") {
		t.Fatalf("the script has reached the host:\n%s", &built.stderr)
	}
	n.start("playpen-reimage", "show", "clean").exits(0).shows("useradd guest").
		shows("linux-image-amd64 6.").shows("trixie")
	check(t, os.Truncate(n.path(n.write("laptop.img", "")), 8<<30))
	n.start("playpen-reimage", "restore", "--yes", "clean", "laptop.img").exits(0)
	n.setUpNetboot().exits(0)
	n.server = n.serve()

	n.plugIn("BIOS", laptopMAC, "laptop.img")
	checkJob := func(r *rig, release string) {
		t.Helper()
		job := r.sh("cat /opt/made; id -un guest; df -BG --output=size / | tail -n 1; "+whichRunner,
			"--on", "laptop", "--unconfined", "--wait", "5m")
		job.waitLimit = bootLimit
		if got := strings.Fields(job.line()); strings.Join(got, " ") != "0 first guest 8G playpen-runner "+release {
			t.Fatalf("the job printed %q", got)
		}
	}
	checkJob(n.rig, n.playpen("--version").line()[len("playpen "):])
	first := n.details("laptop").Image
	n.upgradeWith(later, "laptop").exits(0).shows("upgraded")
	checkJob(n.rig, laterRelease)
	t.Log("upgraded")

	// The rebuilt image has the older runner too, so one reset shows that it arrives and is upgraded again.
	check(t, os.Remove(n.path("notes")))
	n.debian(nil, "rebuild", "clean").exits(0)
	n.gc("--older-than", "0")
	n.start("playpen-reimage", "show", first).exits(0)
	n.sh(wreck, "--on", "laptop", "--unconfined").exits(0)
	reset := n.startReset().says("being put back")
	waiting := n.sh(whichRunner, "--on", "laptop", "--unconfined", "--wait", "0")
	waiting.waitLimit = reset.waitLimit
	waiting.says("queued behind the reset of laptop", "comparing", "% done").exits(0).shows(laterRelease)
	reset.exits(0)
	n.checkIsClean("asked")
	checkJob(n.rig, laterRelease)
	if now := n.details("laptop").Image; now == first || !strings.HasPrefix(now, "clean@") {
		t.Fatalf("it ran %s, and now runs %s", first, now)
	}
	n.playpen("gc", "--older-than", "0").exits(0).shows("1 old image version")
	t.Log("reset to the rebuilt image")

	n.playpen("backup", "host.backup").exits(0)
	n.server.stop()
	check(t, os.RemoveAll(string(n.home)))
	moved := n.moved("new host")
	moved.playpen("init", "--from", "host.backup").exits(0)
	moved.serve()
	checkJob(moved, laterRelease)
	moved.doctor(0, "--deep").finds("ok", "machine laptop", "netboot driver").finds("ok", "share")
	moved.start("playpen-reimage", "show", "--json", "clean").exits(0).shows(strconv.Quote("notes:/opt/notes"))
}
