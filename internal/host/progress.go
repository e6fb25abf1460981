package host

import (
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
)

// progress keeps a machine's word on how far a transfer has come. Only the figures are
// taken, and nothing but a progress bar depends on them.
func (s *session) progress(id string, p meter.Progress) {
	l := s.runs[id]
	switch {
	case l == nil:
		return
	case p.Stage == "":
		p = meter.Progress{}
	case l.State == job.Queued:
		p.Stage = "sending to " + s.machine
	default:
		p.Stage = "receiving from " + s.machine
	}
	l.progress = p
	l.changed.fire()
}
