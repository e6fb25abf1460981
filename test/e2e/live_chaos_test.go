//go:build linux && integration

package e2e

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// liveFaults names the faults that strike live workspaces. An ordinary test run gets as far as the first five.
var liveFaults = []string{
	"connections are reset", "host is killed", "runner is killed", "client is killed", "link goes down",
	"machine drops its connections unseen", "host is stopped", "runner is stopped", "machine sleeps", "host sleeps",
}

var liveRounds = flag.Int("live-faults", 5, "how many faults TestChaosInLiveWorkspaces causes")

// Each of these takes what to tell the witness. It prints "one", waits until the file go is there, and prints "two".
const (
	heldCommand = tellWitness + `%s; echo o'n'e; until test -e go; do sleep 0.05; done; echo t'w'o`
	heldCell    = `
os.system("` + tellWitness + `%s")
print("one", flush=True)
while not os.path.exists("go"): time.sleep(0.05)
print("two")`
)

const echoServer = `
import socket, threading
def echo(c):
    while data := c.recv(65536): c.sendall(data)
server = socket.create_server(("127.0.0.1", 8000))
print("listening", flush=True)
while True: threading.Thread(target=echo, args=server.accept()[:1]).start()`

// A liveRound is one live workspace, in which a fault strikes a command, a cell, two copies, a shell and a forward.
type liveRound struct {
	*round
	token string
	// payload is copied both ways, and sent through the forwarded port.
	payload string
	echoed  chan string
	// server is the ID of a detached command, and sleeper marks a process that an earlier command has left.
	server, sleeper string
	traces          traces

	command, cell, shell, forward, put, get *process
}

func TestChaosInLiveWorkspaces(t *testing.T) {
	t.Parallel()
	worlds := min(max(*liveRounds/10, 2), 8)
	var wg sync.WaitGroup
	for n := range worlds {
		wg.Go(func() {
			t.Run(fmt.Sprint("world ", n), func(t *testing.T) {
				w := newWorld(t, false)
				for i := n; i < *liveRounds && !t.Failed(); i += worlds {
					name := liveFaults[i%len(liveFaults)]
					t.Run(fmt.Sprint(i, " ", name), func(t *testing.T) {
						r := &round{rig: w.visit(t), world: w, random: rand.New(rand.NewPCG(*chaosSeed, uint64(i+1)))}
						chosen := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
						defer r.explain([]int{chosen})
						live := &liveRound{round: r, token: "live-" + aeon()}
						live.prepare(i%3 == 1)
						live.play(faults[chosen])
						live.audit()
					})
				}
			})
		})
	}
	wg.Wait()
}

// prepare starts the workspace, and gives it a file, a process, a server and a variable to lose.
func (r *liveRound) prepare(unconfined bool) {
	r.victim = r.world.outposts[r.random.IntN(len(r.world.outposts))]
	r.traces.mounts = r.mounts()
	args := []string{"start", "--on", r.victim.name, "--wait", "10m", "--env", "MARK=" + r.token}
	if unconfined {
		args = append(args, "--unconfined")
	} else {
		args = append(args, "--allow", witnessAddress)
	}
	r.playpen(append(args, "w")...).exits(0)
	r.sleeper = r.leaveSleeper()
	r.server = r.playpen("exec", "--detach", "w", "python3", "-c", echoServer).line()
	r.payload = noise(byte(r.random.Uint32()), 1<<20)
	r.playpen("cp", r.write("payload", r.payload), "w:old").exits(0)
	r.playpen("cell", "-c", "import os, time; kept = 1", "w").exits(0)
	eventually(r.t, "the server listens", func() bool { return r.show(r.server).Stdout == "listening\n" })
	r.noteTraces()
}

// play lets the fault strike while all else waits, and at some moment of the copies and of the forwarded transfer.
func (r *liveRound) play(f fault) {
	r.command = r.shellIn(fmt.Sprintf(heldCommand, r.token+"/command"))
	r.cell = r.playpen("cell", "-c", fmt.Sprintf(heldCell, r.token+"/cell"), "w")
	shell := r.rig.command("playpen", "shell", "w")
	shell.Stdin = strings.NewReader(fmt.Sprintf(heldCommand+"; exit 7\n", r.token+"/shell"))
	r.shell = start(r.t, shell)
	r.forward = r.playpen("forward", "w", "0:8000").shows("\n")
	for _, p := range []*process{r.command, r.cell, r.shell} {
		p.shows("one")
	}
	r.put = r.playpen("cp", r.write("new", r.token+r.payload), "w:new")
	r.get = r.playpen("cp", "w:old", r.token)
	r.clients = []*process{r.command, r.cell, r.shell, r.forward, r.put, r.get}
	conn := must(net.Dial("tcp", strings.TrimSpace(r.forward.stdout.String())))(r.t)
	r.t.Cleanup(func() { conn.Close() })
	r.echoed = make(chan string, 1)
	go func() { _, _ = io.WriteString(conn, r.payload) }()
	go func() {
		_ = conn.SetReadDeadline(time.Now().Add(waitLimit))
		echoed, _ := io.ReadAll(io.LimitReader(conn, int64(len(r.payload))))
		r.echoed <- string(echoed)
	}()

	r.pause(1500 * time.Millisecond)
	repair := f.strike(r.round)
	r.costs = strings.Fields(f.costs)
	time.Sleep(r.upTo(700 * time.Millisecond))
	repair()
}
