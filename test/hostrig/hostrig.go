// Package hostrig runs a host inside a test, with machines that the test speaks for.
package hostrig

import (
	"context"
	"database/sql"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/host/relay"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

// EmptyReport is the report of a job that succeeded and wrote nothing.
var EmptyReport = wire.Report{Outcome: job.Exited(0, ""), Logs: job.Logs{storage.RefOf(nil), storage.RefOf(nil)}}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A Host has the machines one and two.
type Host struct {
	*scheduler.Scheduler
	Options scheduler.Options
	// Jobs is the operator's key, which is not the one for receipts.
	Jobs *signing.Signer
}

func newSigner(t testing.TB) *signing.Signer {
	pem, err := signing.GenerateKey()
	Check(t, err)
	signer, err := signing.NewSigner(pem)
	Check(t, err)
	return signer
}

// New starts a host, with the changes made to its options.
func New(t testing.TB, changes ...func(*scheduler.Options)) *Host {
	dir := t.TempDir()
	book, err := ledger.Open(filepath.Join(dir, "ledger"))
	Check(t, err)
	t.Cleanup(func() { book.Close() })
	for _, name := range []string{"one", "two"} {
		Check(t, book.Save(ledger.Member{Name: name, Key: []byte(name)}))
	}
	results, err := bucket.NewServer(bucket.Dir(dir))
	Check(t, err)
	h := &Host{Jobs: newSigner(t)}
	h.Options = scheduler.Options{
		Ledger: book, Share: share.Share(dir), Bucket: results, Embedded: results, Spool: filepath.Join(dir, "spool"),
		Relay: &relay.Relay{}, IsFenced: func(p ledger.Plan) bool { return p.Fenced },
		Trusted: h.Jobs.Public(), Receipts: newSigner(t),
		LostAfter: 5 * time.Minute, MachineBudget: 1 << 50, WorkspaceIdle: 24 * time.Hour,
		Logf: func(string, ...any) {}, Disconnect: func(string) {}, CheckSpace: func() error { return nil },
		Drive: func(context.Context, ledger.Plan, driver.Laptop) (driver.Fresh, error) {
			return driver.Fresh{To: "golden"}, nil
		},
	}
	for _, change := range changes {
		change(&h.Options)
	}
	h.Start(t)
	return h
}

// Start starts the host. A test may call it again after Close.
func (h *Host) Start(t testing.TB) {
	var err error
	h.Scheduler, err = scheduler.New(h.Options)
	Check(t, err)
	t.Cleanup(h.Scheduler.Close)
}

// Queue submits a job for that machine, or for any, and returns its ID.
func (h *Host) Queue(t testing.TB, on string) string {
	return h.QueueAt(t, job.Place{Machine: on}, job.NoWait)
}

// QueueAt is like Queue, for any place and wait.
func (h *Host) QueueAt(t testing.TB, place job.Place, wait time.Duration) string {
	j := NewJob(place)
	bundle, _, err := h.Jobs.Sign(j)
	Check(t, err)
	Check(t, h.Submit(bundle, job.Submission{Wait: wait, Picked: place.Picked}))
	return j.ID
}

// NewJob returns a job with a timeout of a minute.
func NewJob(place job.Place) job.Job {
	return job.Job{ID: job.NewID(), Place: place, Program: job.Program{
		Entry: job.Entry{Path: "s"}, Command: []string{"s"}, Limits: job.Limits{TimeoutMS: 60_000},
	}}
}

// Record returns a run as the ledger has it.
func (h *Host) Record(t testing.TB, id string) job.Run {
	run, err := h.Ledger.Runs.Get(id)
	Check(t, err)
	return run
}

// Note returns what a new follower of a run is told.
func (h *Host) Note(t testing.TB, id string) (last job.Update) {
	_, err := h.Follow(t.Context(), id, job.Offsets{}, false, func(u job.Update) error {
		last = u
		return nil
	})
	Check(t, err)
	return last
}

// AlterLedger executes SQL behind the host's back, once the host is at rest. The test must use synctest.
func (h *Host) AlterLedger(t testing.TB, statement string) {
	synctest.Wait()
	db, err := sql.Open("sqlite", filepath.Join(string(h.Share), "ledger")+"?_pragma=busy_timeout(60000)")
	Check(t, err)
	defer db.Close()
	_, err = db.Exec(statement)
	Check(t, err)
}

// SetPlan puts plan in force.
func (h *Host) SetPlan(t testing.TB, plan ledger.Plan) {
	Check(t, h.Ledger.Save(plan))
	Check(t, h.Prune())
}

// Accept has the owner accept a machine as it is, a second from now.
func (h *Host) Accept(t testing.TB, machine string) {
	time.Sleep(time.Second)
	plans, err := h.Ledger.PlansFor(machine)
	Check(t, err)
	plan, err := h.Ledger.Accept(plans[0], time.Now())
	Check(t, err)
	h.SetPlan(t, plan)
}

// A Machine is the far end of a control channel.
type Machine struct {
	*wire.Conn
	// Offers and Cancels have the IDs of runs.
	Offers, Cancels chan string
	replies         chan wire.Message
	// listed is the last list of workspaces that the host sent.
	listed atomic.Pointer[wire.Workspaces]
}

// Connect connects a runner with one slot, which still has the runs in held.
func (h *Host) Connect(t testing.TB, machine string, held ...string) *Machine {
	return h.ConnectWith(t, machine, wire.Hello{Slots: 1, Held: held})
}

// Permissive connects a runner that permits unconfined jobs. The test must use synctest.
func (h *Host) Permissive(t testing.TB, machine string) *Machine {
	c := h.ConnectWith(t, machine, wire.Hello{Slots: 4, Unconfined: true})
	synctest.Wait()
	return c
}

// ConnectWith connects a runner that says hello.
func (h *Host) ConnectWith(t testing.TB, machine string, hello wire.Hello) *Machine {
	near, far := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		h.Serve(machine, far)
	}()
	c := &Machine{
		Conn: wire.NewConn(near), replies: make(chan wire.Message, 1),
		Offers: make(chan string, 2*job.MaxCommands), Cancels: make(chan string, 1),
	}
	t.Cleanup(func() {
		c.Close()
		<-served
	})
	go c.listen()
	hello.Version = wire.Version
	Check(t, c.Call(wire.New(wire.OpHello, "", hello)))
	return c
}

func (c *Machine) listen() {
	defer close(c.replies)
	for m, err := c.Receive(); err == nil; m, err = c.Receive() {
		switch m.Op {
		case wire.OpReply:
			c.replies <- m
		case wire.OpOffer:
			c.Offers <- m.Run
		case wire.OpWorkspaces:
			var listed wire.Workspaces
			if m.Decode(&listed) == nil {
				c.listed.Store(&listed)
			}
		case wire.OpCancel:
			select {
			case c.Cancels <- m.Run:
			default: // Most tests do not listen.
			}
		}
	}
}

// Listed returns the workspaces that the machine was last told to keep. The test must use synctest.
func (c *Machine) Listed() wire.Workspaces {
	synctest.Wait()
	return *c.listed.Load()
}

// Call sends m and returns the error in its answer.
func (c *Machine) Call(m wire.Message) error { return c.Ask(m, nil) }

// Ask is like Call, and reads the answer into reply.
func (c *Machine) Ask(m wire.Message, reply any) error {
	m.Seq = 1
	if err := c.Send(m); err != nil {
		return err
	}
	if answer, ok := <-c.replies; ok {
		return answer.Decode(reply)
	}
	return net.ErrClosed
}

// Start takes the next offer, with the claim "mine".
func (c *Machine) Start(t testing.TB) string {
	id := <-c.Offers
	Check(t, c.Call(wire.New(wire.OpStart, id, wire.Start{Claim: "mine"})))
	return id
}

// Deliver ends a started run that has no output.
func (c *Machine) Deliver(t testing.TB, id string) {
	t.Helper()
	Check(t, c.Call(wire.New(wire.OpReport, id, EmptyReport)))
	Check(t, c.Call(wire.New(wire.OpFinish, id, nil)))
}

// WantNoOffer fails the test if an offer comes. The test must use synctest.
func (c *Machine) WantNoOffer(t testing.TB) {
	t.Helper()
	synctest.Wait()
	if len(c.Offers) > 0 {
		t.Fatalf("it was offered %s", <-c.Offers)
	}
}
