package capture

import (
	"context"
	"crypto/md5"
	"strings"

	"playpen/internal/host/control"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// leastCharge is about what the smallest object takes on disk, so the budget also caps their number.
const leastCharge = 4096

var errOver = wire.Final("the host is not taking a capture any more; see what `playpen-reimage capture` said there")

// A Sender is one control channel of a rescue stick, over which it may send its disk.
type Sender struct {
	captures *Captures
	machine  string
	// sending is the capture that the stick has begun, and charged is how much of its budget is used.
	sending *capture
	charged int64
}

// From returns the Sender for a new channel of machine's stick.
func (cs *Captures) From(machine string) *Sender { return &Sender{captures: cs, machine: machine} }

// Leave fails a capture that is unfinished. Call it when the channel has ended.
func (s *Sender) Leave() {
	if s.sending != nil {
		s.sending.fail(refusal.CaptureCut.With(refusal.Fields{"machine": s.machine}))
	}
}

// Handle answers OpCapture, OpChunk or OpCaptured.
func (s *Sender) Handle(m wire.Message) (any, error) {
	if m.Op == wire.OpCapture {
		return nil, s.begin(m)
	}
	if s.sending == nil || !s.sending.update(func() { s.sending.granting.Add(1) }) {
		return nil, errOver
	}
	defer s.sending.granting.Done()
	if m.Op == wire.OpChunk {
		return s.grant(m)
	}
	return nil, s.finish(m)
}

func (s *Sender) begin(m wire.Message) error {
	offer, err := control.Decode[wire.Capture](m)
	if err != nil {
		return err
	}
	if offer.Version != wire.CaptureVersion {
		return wire.Final("the stick captures in version %d and the host in %d; make the stick again",
			offer.Version, wire.CaptureVersion)
	}
	awaited, ok := s.captures.awaited.Load(strings.ToLower(s.machine))
	if !ok {
		return wire.Final("the host is not waiting for this disk; "+
			"first run `playpen-reimage capture IMAGE --from %s` there", s.machine)
	}
	c, first := awaited.(*capture), false
	c.update(func() { first, c.state.Started = !c.state.Started, true })
	if !first {
		return wire.Final("a capture of %s has begun already; wait for it, or stop it on the host", s.machine)
	}
	s.captures.Logf("%s is sending its disk", s.machine)
	s.sending, s.charged = c, 0
	return nil
}

func (s *Sender) grant(m wire.Message) (any, error) {
	piece, err := control.Decode[wire.Piece](m)
	if err != nil {
		return nil, err
	}
	c, budget, charge := s.sending, s.captures.Budget, max(piece.Size, leastCharge)
	switch {
	case piece.Size <= 0 || len(piece.MD5) != md5.Size:
		err = refusal.CaptureBadChunk.With(refusal.Fields{"machine": s.machine})
	case charge > budget-s.charged:
		err = refusal.CaptureTooLarge.With(refusal.Fields{"machine": s.machine, "limit": text.Size(budget)})
	}
	if err != nil {
		c.fail(err)
		return nil, wire.Final("%v", err) // Codes are for the operator. A machine gets only the words.
	}
	url, header, err := s.captures.Bucket.Grant(context.Background(), c.id, piece.Ref, piece.MD5)
	if err != nil {
		c.fail(refusal.CaptureNoGrant.Because(err))
		return nil, wire.Final("the host could not do that; `playpen-reimage capture` says why")
	}
	s.charged += charge
	c.update(func() { c.state.Granted += piece.Size })
	return wire.Grant{URL: url, Header: header}, nil
}

func (s *Sender) finish(m wire.Message) error {
	report, err := control.Decode[wire.Captured](m)
	if err != nil {
		return err
	}
	c := s.sending
	if report.Error != "" || report.Index.Size <= 0 {
		reason := text.Clip(report.Error, 400)
		c.fail(refusal.CaptureGivenUp.With(refusal.Fields{"machine": s.machine, "reason": reason}))
	} else {
		c.update(func() { c.state.Index, c.over = report.Index, true })
	}
	return nil
}
