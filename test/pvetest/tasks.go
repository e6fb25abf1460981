package pvetest

import "fmt"

type task struct {
	node  string
	polls int
	exit  string // empty until the work is done
}

// begin starts work in the background and returns its task's ID. It needs s.mu
// held; work runs without it.
func (s *Server) begin(kind string, work func() error) string {
	g := s.state
	s.begun = append(s.begun, kind)
	id := fmt.Sprintf("UPID:%s:%08X:0001E240:6553F100:%s:%d:%s:", g.Node, len(s.begun), kind, g.VMID, tokenID)
	t := &task{node: g.Node, polls: g.TaskPolls}
	s.tasks[id] = t
	if g.LockTimeouts > 0 {
		s.state.LockTimeouts--
		t.exit = fmt.Sprintf("can't lock file '/var/lock/qemu-server/lock-%d.conf' - got timeout", g.VMID)
		return id
	}
	s.workers.Go(func() {
		s.working.Lock()
		defer s.working.Unlock()
		exit := "OK"
		if err := work(); err != nil {
			exit = err.Error()
		} else if g.TaskWarnings > 0 {
			exit = fmt.Sprintf("WARNINGS: %d", g.TaskWarnings)
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		t.exit = exit
	})
	return id
}

// taskStatus needs s.mu held.
func (s *Server) taskStatus(node, id string) (any, *Fault) {
	t := s.tasks[id]
	if t == nil || t.node != node {
		return nil, badParameter("upid", "no such task")
	}
	if t.polls == 0 && t.exit != "" {
		return map[string]string{"upid": id, "status": "stopped", "exitstatus": t.exit}, nil
	}
	if t.polls > 0 {
		t.polls--
	}
	return map[string]string{"upid": id, "status": "running"}, nil
}
