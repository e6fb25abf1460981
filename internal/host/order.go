package host

import (
	"context"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

// Reset resets a machine, or joins the reset that is under way, and tells emit each
// stage. It returns when the runner is back. The reset goes on if ctx ends.
func (h *Host) Reset(ctx context.Context, name string, order job.ResetOrder, emit func(job.ResetStage) error) error {
	h.mu.Lock()
	m := h.machine(name)
	err := h.obey(m, order)
	r := m.reset
	h.mu.Unlock()
	if err != nil || order.Cancel {
		return err
	}
	for said := job.ResetStage(""); ; {
		var over bool
		var outcome error
		err := h.await(ctx, func() bool {
			if m.reset != nil && m.wear.ResetAt.Before(r.began) {
				r = m.reset // The plan has changed, and the reset has begun again.
			}
			switch over = m.reset != r; {
			case !over:
				changed := r.stage != said
				said = r.stage
				return changed
			case m.quarantined():
				outcome = wire.Final("%s", m.quarantine())
			case m.wear.ResetAt.Before(r.began):
				outcome = wire.Final("the reset of %s was called off", name)
			}
			return true
		})
		if err == nil && !over {
			err = emit(said)
		}
		if err != nil {
			return err
		}
		if over {
			return outcome
		}
	}
}

func (h *Host) obey(m *machine, order job.ResetOrder) error {
	name := m.plan.Machine
	switch {
	case h.LocalOnly || h.ctx.Err() != nil:
		return errStopping
	case order.Cancel:
		return h.callOff(m)
	case order.Done && m.plan.Driver != ledger.ManualDriver:
		return wire.Final("%s is reset by the %s driver, not by hand; leave out --done", name, m.plan.Driver)
	}
	if used := h.inhabited(name); len(used) > 0 && m.reset == nil && !order.Force {
		var names []string
		for _, w := range used {
			names = append(names, w.Name)
		}
		return wire.Final("a reset of %s would destroy the open workspaces %s; remove them, or add --force", name, strings.Join(names, ", "))
	}
	h.beginReset(m)
	m.reset.vouched = m.reset.vouched || order.Done
	if order.Force && !m.reset.forced {
		m.reset.forced, m.reset.began = true, time.Now()
		for _, l := range h.runs {
			if l.Machine == name {
				_ = h.cancel(l)
			}
		}
	}
	h.touchAll()
	return nil
}

func (h *Host) callOff(m *machine) error {
	switch name := m.plan.Machine; {
	case m.reset == nil:
		return wire.Final("%s is not being reset; see `playpen machines`", name)
	case m.reset.stage != job.Draining && m.reset.stage != job.ByHand || m.plan.Pool != "" && m.stop == nil:
		return wire.Final("it is too late to call off the reset of %s; wait for it with `playpen-reimage reset %[1]s`", name)
	case m.spent():
		return wire.Final("the policy of %s (%s) calls for this reset; change it first with `playpen-reimage setup`", name, m.plan.When)
	}
	wear := m.wear
	wear.Resetting = false
	if err := h.save(wear); err != nil {
		return wire.Final("%v", err)
	}
	h.touchAll() // Those that waited for the reset have not waited in vain until now.
	m.reset.cancel()
	m.reset = nil
	h.touchAll()
	h.dispatch()
	return nil
}
