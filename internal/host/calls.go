package host

import (
	"errors"

	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

// errAnsweredLater is returned by a handler that will send the reply itself.
var errAnsweredLater = errors.New("answered later")

func (h *Host) handle(s *session, m wire.Message) {
	turn := &h.restraint(s.machine).turn
	turn.Lock()
	defer turn.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.outdated(s) { // The message was on its way when the connection was cut.
		s.conn.Close()
		return
	}
	var reply any
	var err error
	switch m.Op {
	case wire.OpPing:
	case wire.OpProgress:
		reply, err = decoded(m, func(b meter.Progress) (any, error) { s.progress(m.Run, b); return nil, nil })
	case wire.OpStart, wire.OpAttach:
		reply, err = decoded(m, func(b wire.Start) (any, error) { return h.start(s, m.Run, b, m.Op == wire.OpStart) })
	case wire.OpRefuse:
		reply, err = decoded(m, func(b wire.Refusal) (any, error) { return nil, h.declined(s, m.Run, b) })
	case wire.OpOwn:
		reply, err = decoded(m, func(b wire.Own) (any, error) { return h.startOwn(s, b) })
	case wire.OpLog, wire.OpDeclare, wire.OpReport, wire.OpGrant, wire.OpFinish:
		reply, err = h.collect(s, m)
	default:
		err = wire.Final("this host does not know the message %.20q; upgrade it", m.Op)
	}
	if !errors.Is(err, errAnsweredLater) {
		h.reply(s, m, reply, err)
	}
}

// reply answers m, if it is a call. The host's own troubles go to its log, not to the machine.
func (h *Host) reply(s *session, m wire.Message, body any, err error) {
	if err != nil && !errors.As(err, new(*wire.Error)) {
		h.logFor(s.machine, "%s: %.20s: %v", s.machine, m.Op, err)
		if l := s.runs[m.Run]; l != nil {
			h.cannotStore(l)
		}
		err = errors.New("the host could not do that; its log says why")
	}
	if e, ok := errors.AsType[*wire.Error](err); ok && len(err.Error()) > maxAnswer { // It may quote the machine.
		err = &wire.Error{Text: text.Clip(err.Error(), maxAnswer), Retry: e.Retry}
	}
	if m.Seq != 0 {
		s.send(m.Reply(body, err))
	}
}

func retry(reason string) error { return &wire.Error{Text: reason, Retry: true} }
