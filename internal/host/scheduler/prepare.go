package scheduler

import (
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage/share"
)

// prepareIfIdle has a machine unpack its usual wheel sets before a job asks, since a reset has erased them.
// It does that once for each connection. The VMs of a pool have theirs already.
func (c *connection) prepareIfIdle() {
	if c.wasPrepared || len(c.runs) > 0 || c.Machine == job.LocalMachine {
		return
	}
	s, m := c.s, c.s.machines.Get(c.Machine)
	if m.Pool() != "" || !m.Takes(job.Workspace{}) || m.Distrusted(job.Workspace{}) {
		return
	}
	c.wasPrepared = true
	names, err := s.Ledger.UsualWheels(c.Machine)
	if err != nil {
		s.control.LogFor(c.Machine, "cannot tell which wheel sets %s uses: %v", c.Machine, err)
	}
	var order wire.Prepare
	for _, name := range names {
		if item, err := s.Share.Lookup(share.Wheels, share.Name{Base: name}); err == nil {
			order.Wheels = append(order.Wheels, item.Pinned.String())
		}
	}
	if len(order.Wheels) > 0 {
		c.Send(wire.New(wire.OpPrepare, "", order))
	}
}
