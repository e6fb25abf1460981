package host

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/signing"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newHost returns a host with the machines one and two. Its receipt key also signs its jobs.
func newHost(t testing.TB) *Host {
	dir := t.TempDir()
	pem, _ := signing.GenerateKey()
	signer, err := signing.NewSigner(pem)
	check(t, err)
	book, err := ledger.Open(filepath.Join(dir, "ledger"))
	check(t, err)
	t.Cleanup(func() { book.Close() })
	for _, name := range []string{"one", "two"} {
		check(t, book.AddMember(ledger.Member{Name: name, Key: []byte(name)}))
	}
	results, err := bucket.NewServer(bucket.Dir(dir))
	check(t, err)
	h, err := New(Options{
		Ledger: book, Share: share.Share(dir), Bucket: results, Embedded: results, Spool: filepath.Join(dir, "spool"),
		Trusted: signer.Public(), Receipts: signer, LostAfter: 5 * time.Minute, MachineBudget: 1 << 50, WorkspaceIdle: 24 * time.Hour,
		Logf: func(string, ...any) {}, Disconnect: func(string) {},
		Drive: func(context.Context, ledger.Plan) (Fresh, error) { return Fresh{To: "golden"}, nil },
	})
	check(t, err)
	t.Cleanup(h.Close)
	return h
}

func submit(t testing.TB, h *Host, on string) string {
	return submitAt(t, h, job.Place{Machine: on}, job.NoWait)
}

func submitAt(t testing.TB, h *Host, place job.Place, wait time.Duration) string {
	j := job.Job{ID: job.NewID(), Place: place, Program: job.Program{
		Entry: job.Entry{Path: "s"}, Command: []string{"s"}, Limits: job.Limits{TimeoutMS: 60_000},
	}}
	bundle, _, err := h.Receipts.Sign(j)
	check(t, err)
	check(t, h.Submit(bundle, wait, 0, place.Picked))
	return j.ID
}

// A caller is a machine's end of a control channel.
type caller struct {
	*wire.Conn
	replies chan wire.Message
	offers  chan string
	cancels chan string
}

func connect(t testing.TB, h *Host, machine string, held ...string) *caller {
	return connectWith(t, h, machine, wire.Hello{Slots: 1, Held: held})
}

func connectWith(t testing.TB, h *Host, machine string, hello wire.Hello) *caller {
	near, far := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		h.Serve(machine, far)
	}()
	c := &caller{Conn: wire.NewConn(near), replies: make(chan wire.Message, 1), offers: make(chan string, 16)}
	c.cancels = make(chan string, 1)
	t.Cleanup(func() {
		c.Close()
		<-served
	})
	go func() {
		defer close(c.replies)
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			switch m.Op {
			case wire.OpReply:
				c.replies <- m
			case wire.OpOffer:
				c.offers <- m.Run
			case wire.OpCancel:
				select {
				case c.cancels <- m.Run:
				default: // Most tests do not listen.
				}
			}
		}
	}()
	hello.Version = wire.Version
	check(t, c.call(wire.New(wire.OpHello, "", hello)))
	return c
}

func (c *caller) call(m wire.Message) error {
	m.Seq = 1
	if err := c.Send(m); err != nil {
		return err
	}
	if reply, ok := <-c.replies; ok {
		return reply.Decode(nil)
	}
	return net.ErrClosed
}

// start takes the next offer.
func (c *caller) start(t testing.TB) string {
	id := <-c.offers
	check(t, c.call(wire.New(wire.OpStart, id, wire.Start{Claim: "mine"})))
	return id
}

// deliver ends a started run that has no output.
func (c *caller) deliver(t testing.TB, id string) {
	t.Helper()
	check(t, c.call(wire.New(wire.OpReport, id, emptyReport)))
	check(t, c.call(wire.New(wire.OpFinish, id, nil)))
}
