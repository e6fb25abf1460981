package host

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// A session is one control channel. Host.mu guards slots, unconfined and runs.
type session struct {
	machine string
	conn    *wire.Conn
	// outbox keeps a machine that does not read from holding up the host.
	outbox chan wire.Message
	opened time.Time
	heard  atomic.Pointer[time.Time]

	slots      int
	unconfined bool
	// lastRun and about are from its hello.
	lastRun string
	about   wire.About
	runs    map[string]*live
}

// send never waits: a machine that lets its outbox fill is cut off.
func (s *session) send(m wire.Message) {
	select {
	case s.outbox <- m:
	default:
		s.conn.Close()
	}
}

func (h *Host) pingInterval() time.Duration { return min(15*time.Second, h.LostAfter/3) }

// Serve speaks the control protocol with machine until stream ends. Closing stream
// must not wait, and must end its reads and writes.
func (h *Host) Serve(machine string, stream io.ReadWriteCloser) {
	s := &session{machine: machine, opened: time.Now(), conn: wire.NewConn(stream), runs: map[string]*live{}}
	var writer sync.WaitGroup
	defer writer.Wait()
	defer s.conn.Close()
	silence := time.AfterFunc(3*h.pingInterval(), func() { s.conn.Close() })
	defer silence.Stop()

	hello, ok := h.greet(s)
	if !ok {
		return
	}
	s.outbox = make(chan wire.Message, 64+8*hello.Slots)
	done := make(chan struct{})
	defer close(done)
	writer.Go(func() { h.write(s, done) })
	h.join(s, hello)
	defer h.leave(s)
	for {
		m, err := h.receive(s)
		if err != nil {
			return
		}
		s.heard.Store(new(time.Now()))
		silence.Reset(3 * h.pingInterval())
		h.handle(s, m)
	}
}

func (h *Host) receive(s *session) (wire.Message, error) {
	m, err := s.conn.Receive()
	if errors.Is(err, wire.ErrTooLong) {
		h.logFor(s.machine, "%s is cut off: %v", s.machine, err)
	}
	return m, err
}

func (h *Host) greet(s *session) (hello wire.Hello, ok bool) {
	m, err := h.receive(s)
	if err != nil {
		return hello, false
	}
	s.heard.Store(new(time.Now()))
	switch _, err = decoded(m, func(b wire.Hello) (any, error) { hello = b; return nil, nil }); {
	case err != nil:
	case m.Op != wire.OpHello || hello.Slots < 0 || hello.Slots > wire.MaxSlots:
		err = wire.Final("expected a hello with at most %d slots", wire.MaxSlots)
	case hello.Version != wire.Version:
		err = wire.Final("the runner speaks protocol %d and the host %d; upgrade the older of the two", hello.Version, wire.Version)
	}
	welcome := wire.Welcome{Version: wire.Version, PingMS: h.pingInterval().Milliseconds(), Bucket: h.BucketRoute, Now: time.Now()}
	sent := s.conn.Send(m.Reply(welcome, err))
	if err != nil {
		h.logFor(s.machine, "%s: %v", s.machine, err)
		_, _ = s.conn.Receive() // Let the answer arrive before the connection is cut.
	}
	return hello, err == nil && sent == nil
}

func (h *Host) write(s *session, done <-chan struct{}) {
	defer s.conn.Close()
	for {
		select {
		case <-done:
			return
		case m := <-s.outbox:
			var err error
			if m.Op == wire.OpOffer { // Read only now, so that a full outbox holds little.
				if m, err = h.completeOffer(s, m); err != nil {
					h.logFor(s.machine, "run %s: %v", m.Run, err)
				}
			}
			if err != nil || s.conn.Send(m) != nil {
				return
			}
		}
	}
}

// outdated reports whether s was opened before its machine was last erased.
func (h *Host) outdated(s *session) bool {
	m := h.machines[s.machine]
	return m != nil && s.opened.Before(m.erased)
}

// join makes s its machine's waiting session, if it takes work.
func (h *Host) join(s *session, hello wire.Hello) {
	if hello.Slots == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outdated(s) {
		s.conn.Close()
		return
	}
	h.machine(s.machine) // From now on it is among those that may be chosen.
	s.lastRun, s.about = hello.LastRun, hello.Tamed()
	if old := h.waiting[s.machine]; old != nil {
		old.conn.Close()
		h.release(old)
	}
	h.logFor(s.machine, "%s connected", s.machine)
	s.slots, s.unconfined, h.waiting[s.machine] = hello.Slots, hello.Unconfined, s
	h.announce(s.machine)
	h.local.connected = h.local.connected || s.machine == job.LocalMachine
	// Runs that were given up as lost still take up their slots.
	for _, id := range hello.Held[:min(len(hello.Held), maxLive)] {
		if run, err := h.Ledger.Run(id); err == nil && h.runs[id] == nil && run.Open() && run.Machine == s.machine && h.minds(run) && h.checkRoom(s.machine) == nil {
			h.readCancelMark(h.track(run))
		}
	}
	for _, l := range slices.Concat(h.queue[s.machine], h.queue[""]) {
		l.changed.fire()
	}
	for _, l := range h.active {
		switch {
		case l.Machine != s.machine || l.Keyboard:
		case slices.Contains(hello.Held, l.ID):
			l.hold(s)
		default:
			h.lose(l, false, "the runner on %s restarted during the run; it was not run again", s.machine)
		}
	}
	h.dispatch()
}

func (h *Host) leave(s *session) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.release(s)
	h.dispatch()
}

// maxDropped keeps a machine from holding a run, and so its own reset, by taking the offer again and again.
const maxDropped = 20

// release takes everything from s. Offers go back to the queue; started runs wait for their machine.
func (h *Host) release(s *session) {
	s.slots = 0
	for _, l := range s.runs {
		if l.State == job.Queued {
			if l.dropped++; l.dropped < maxDropped || h.refuse(l, "%s lost its connection %d times before it could start the job; check its network", s.machine, maxDropped) != nil {
				h.requeue(l)
			}
			continue
		}
		l.hold(nil)
		l.aloneSince = *s.heard.Load()
		h.arm(l)
	}
	if h.waiting[s.machine] != s {
		return
	}
	delete(h.waiting, s.machine)
	h.logFor(s.machine, "%s disconnected", s.machine)
	for _, on := range []string{s.machine, ""} {
		if !job.MayRunOn(on, s.machine) || on == "" && h.anyoneFor(&live{}) {
			continue
		}
		for _, l := range h.queue[on] {
			if !h.machine(s.machine).barred(l) {
				l.aloneSince = time.Now()
			}
			l.changed.fire()
			h.arm(l)
		}
	}
}
