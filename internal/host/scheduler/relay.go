package scheduler

import (
	"playpen/internal/host/control"
	"playpen/internal/host/relay"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/wire"
)

// errNoGrant is the same for a run that has ended, for one that never was, and for another machine's.
var errNoGrant = wire.Final("this machine has no such run or workspace under way")

// policyOf returns the network of a holder whose secrets are still needed, and the machine that may use it now, if any.
func (s *Scheduler) policyOf(h relay.Holder) (_ job.Network, machine string, alive bool) {
	if w, open := s.workspaces.find(h.Workspace); open && w.Live != nil && w.Starts == h.Start {
		// Until its start has succeeded, the machine may be one that was taken over, and is yet to be reset.
		if !w.Live.Since.IsZero() {
			machine = w.Machine
		}
		return w.Live.Policy.Network, machine, true
	}
	r := s.runs[h.Run]
	if r == nil || r.Live.InSandbox() || r.CancelAsked || r.State != job.Queued && r.State != job.Running {
		return job.Network{}, "", false
	}
	return r.Network, r.Machine, true
}

// grantOf returns nil for a run that has no use for the relay.
func (s *Scheduler) grantOf(record job.Run) *relay.Grant {
	h := relay.HolderOf(record)
	if network, _, alive := s.policyOf(h); alive && !network.IsZero() {
		return s.Relay.Grant(h, network)
	}
	return nil
}

// endGrants cuts the connections of the runs and the workspaces that have ended.
func (s *Scheduler) endGrants() {
	s.Relay.KeepOnly(func(h relay.Holder) bool {
		_, _, alive := s.policyOf(h)
		return alive
	})
}

// Supply gives the host the values of a run's secrets again. It has them only in memory, so a restart loses them.
func (s *Scheduler) Supply(id string, secrets map[string]string) {
	s.loop.Run(func() {
		if r := s.runs[id]; r != nil {
			r.supply(secrets)
		}
	})
}

func (r *run) supply(secrets map[string]string) {
	if len(secrets) == 0 {
		return
	}
	if g := r.s.grantOf(r.Run); g != nil {
		g.Supply(secrets)
	}
}

// authority returns the certificate that a run's sandbox must trust, if it has secrets.
func (r *run) authority() (string, error) {
	if g := r.s.grantOf(r.Run); g != nil {
		return g.Authority()
	}
	return "", nil
}

// watchTraffic begins to count the connections that the host makes while a started run is under way.
func (r *run) watchTraffic() {
	if g := r.s.grantOf(r.Run); g != nil && r.traffic == nil && r.Live.Action.UsesNetwork() {
		r.traffic = g.Traffic.Watch(job.SeenByHost)
	}
}

// hostConnections returns those connections. Once a report has been recorded, they no longer change.
func (r *run) hostConnections() []job.Connection {
	if r.Reported.State != "" || r.traffic == nil {
		return r.HostConnections
	}
	return r.traffic()
}

func (s *Scheduler) isFenced(machine string) bool { return s.IsFenced(s.machines.Get(machine).Plan()) }

// connect has the relay make a connection for one of the machine's jobs. It is called off the loop, and does not wait.
func (c *connection) connect(m wire.Message) error {
	asked, err := control.Decode[wire.Connect](m)
	if err != nil {
		return err
	}
	host, isHost := job.CanonicalHost(asked.Host)
	if !isHost || asked.Port == 0 || !job.IsID(asked.Stream) {
		return wire.Final("that is no host and port to connect to")
	}
	var grant *relay.Grant
	var fenced bool
	err = c.onLoop(func() error {
		h := relay.Holder{Run: m.Run}
		for _, w := range c.s.workspaces.openOn(c.Machine) {
			if w.ID == asked.Workspace {
				h = relay.Holder{Workspace: w.Workspace, Start: w.Starts}
			}
		}
		network, machine, _ := c.s.policyOf(h)
		if machine != c.Machine || network.IsZero() {
			return errNoGrant
		}
		grant, fenced = c.s.Relay.Grant(h, network), c.s.isFenced(c.Machine)
		return nil
	})
	if err != nil {
		return err
	}
	c.ExpectRelayed()
	leave, err := c.s.Relay.Admit(c.Machine)
	if err != nil {
		return err
	}
	stream, forget := c.relayed.Open(asked.Stream, true, c.sendOnStream)
	if stream == nil {
		leave()
		return wire.Final("that stream is in use")
	}
	call := wire.Message{Op: m.Op, Seq: m.Seq} // This keeps none of the message's data in memory.
	go func() {
		defer leave()
		defer forget()
		answer := func(body wire.Connected, err error) { c.Reply(call, body, err) }
		grant.Serve(stream, reach.Target{Host: host, Port: asked.Port}, fenced, answer)
	}()
	return errAnswered
}
