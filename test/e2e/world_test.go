//go:build linux && integration

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// A world is a host and two machines for faults to strike. Each has a network
// namespace and a file system of its own, and none of that is seen from outside.
type world struct {
	*rig
	// hasty is set where lost_after is so short that any delay may lose a run.
	hasty           bool
	mounts, network *os.File
	host            *process
	outposts        [2]*outpost

	// heard has a line for each time that a job has begun or ended. Jobs tell a witness, past the host.
	heard output
}

// An outpost is a machine at the far end of a link.
type outpost struct {
	*machine
	network         *os.File
	link, hostAtEnd string
}

const (
	roomy     = 16 << 30
	landingIn = "landing"
	// witnessAddress exists only in a world's own network namespaces. Follow tellWitness with TOKEN/EVENT.
	witnessAddress = "203.0.113.7"
	tellWitness    = "curl -sf http://" + witnessAddress + "/"
)

func newWorld(t *testing.T, hasty bool) *world {
	w := &world{rig: newRig(t), hasty: hasty}
	runtime.LockOSThread() // The thread dies with the test.
	check(t, unix.Unshare(unix.CLONE_NEWNET|unix.CLONE_NEWNS))
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	w.mounts, w.network = namespace(t, "mnt"), namespace(t, "net")
	w.newDisk(string(w.home))
	w.newDisk(w.path(landingIn))

	check(t, shell("ip link set lo up"))
	w.playpen("init", "--port", strconv.Itoa(w.port), "--listen", "0.0.0.0").exits(0)
	if hasty {
		w.write(w.home.ConfigFile(),
			"lost_after = \"2s\"\n"+strings.Replace(w.read(w.home.ConfigFile()), "\nlost_after", "\n# lost_after", 1))
	}
	w.host = w.serve()
	for i := range w.outposts {
		name := fmt.Sprint("m", i)
		w.newDisk(string(w.machine(name).home))
		o := &outpost{machine: w.join(name), link: name, hostAtEnd: fmt.Sprintf("10.77.%d.1", i)}
		check(t, unix.Unshare(unix.CLONE_NEWNET))
		o.network, w.outposts[i] = namespace(t, "net"), o
		w.addWitness(t, o)
		// A slow link, so that faults also fall within transfers.
		const slow = "root tbf rate 40mbit burst 32k latency 200ms"
		check(t, shell(fmt.Sprintf("ip link add far type veth peer name %s netns /proc/%d/fd/%d; "+
			"ip addr add 10.77.%d.2/24 dev far; ip link set far up; tc qdisc add dev far %s",
			o.link, os.Getpid(), w.network.Fd(), i, slow)))
		enter(t, w.network)
		check(t, shell(fmt.Sprintf("ip addr add %s/24 dev %s; ip link set %[2]s up; tc qdisc add dev %[2]s %s", o.hostAtEnd,
			o.link, slow)))
		w.startRunner(t, o)
	}
	return w
}

func namespace(t *testing.T, kind string) *os.File {
	f := must(os.Open("/proc/thread-self/ns/" + kind))(t)
	t.Cleanup(func() { f.Close() })
	return f
}

func enter(t *testing.T, namespace *os.File) { check(t, unix.Setns(int(namespace.Fd()), 0)) }

// visit moves a subtest into the host's namespaces, and returns the rig for its commands.
func (w *world) visit(t *testing.T) *rig {
	runtime.LockOSThread()
	check(t, unix.Unshare(unix.CLONE_FS))
	enter(t, w.mounts)
	enter(t, w.network)
	r := *w.rig
	r.t = t
	return &r
}

// at calls do in a machine's network namespace.
func (w *world) at(t *testing.T, o *outpost, do func()) {
	enter(t, o.network)
	defer enter(t, w.network)
	do()
}

func (w *world) startHost(t *testing.T) {
	w.host = w.start("playpen-serve")
	w.host.t = t
	w.host.says("serving the share")
}

func (w *world) startRunner(t *testing.T, o *outpost) {
	w.at(t, o, func() { o.runner = o.do("--host", o.hostAtEnd, "--jobs", "2", "--allow-unconfined") })
}

func (w *world) newDisk(dir string) {
	check(w.t, os.MkdirAll(dir, 0o700))
	check(w.t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("mode=700,size=", roomy)))
	w.t.Cleanup(func() { check(w.t, unix.Unmount(dir, unix.MNT_DETACH)) })
}

func resize(dir string, size int64) error {
	return unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", size))
}

// fill shrinks a disk of newDisk until it has only that much room.
func fill(t *testing.T, dir string, room int64) {
	eventually(t, dir+" is full", func() bool { // It cannot shrink below what has been written meanwhile.
		var fs unix.Statfs_t
		check(t, unix.Statfs(dir, &fs))
		return resize(dir, max(1, int64(fs.Blocks-fs.Bfree)*fs.Bsize+room)) == nil
	})
}

// addWitness gives a machine a neighbour at witnessAddress, on a link that no fault strikes.
// It leaves this thread in the machine's network namespace.
func (w *world) addWitness(t *testing.T, o *outpost) {
	check(t, unix.Unshare(unix.CLONE_NEWNET))
	check(t, shell(fmt.Sprintf("ip link add machine type veth peer name witness netns /proc/%d/fd/%d; "+
		"ip addr add %s/24 dev machine; ip link set machine up", os.Getpid(), o.network.Fd(), witnessAddress)))
	hear := func(_ http.ResponseWriter, r *http.Request) { fmt.Fprintln(&w.heard, r.URL.Path) }
	check(t, listen(t, http.HandlerFunc(hear), "80"))
	enter(t, o.network)
	check(t, shell("ip addr add 203.0.113.1/24 dev witness; ip link set witness up; ip link set lo up"))
}

// witnessed returns how often jobs have told the witness of that event.
func (w *world) witnessed(token, event string) int {
	return strings.Count(w.heard.String(), "/"+token+"/"+event+"\n")
}
