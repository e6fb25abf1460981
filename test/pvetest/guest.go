package pvetest

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// The post methods need s.mu held, and the work that they begin needs it free.

func (s *Server) postSnapshot(form url.Values) (any, *Fault) {
	name, ram := form.Get("snapname"), form.Get("vmstate")
	switch {
	case !snapshotName.MatchString(name):
		return nil, badParameter("snapname", "invalid format - invalid configuration ID '"+name+"'")
	case ram != "" && ram != "0" && ram != "1":
		return nil, badParameter("vmstate", "type check ('boolean') failed - got '"+ram+"'")
	case name == "current" || strings.ToLower(name) == s.state.pick("pending", "vzdump"):
		return nil, &Fault{Code: 500, Reason: "unable to use snapshot name '" + name + "' (reserved name)"}
	}
	return s.begin(s.state.pick("qm", "vz")+"snapshot", func() error {
		g := s.State()
		switch {
		case g.Lock != "":
			return g.locked()
		case g.find(name) >= 0:
			return fmt.Errorf("snapshot name '%s' already used", name)
		}
		if s.hooks.Snapshot != nil {
			if err := s.hooks.Snapshot(name); err != nil {
				return err
			}
		}
		s.Set(func(g *State) {
			g.Snapshots = append(g.Snapshots, Snapshot{Name: name, RAM: ram == "1" && g.Running, Config: g.Config})
		})
		return nil
	}), nil
}

func (s *Server) postRollback(name string, start bool) string {
	return s.begin(s.state.pick("qm", "vz")+"rollback", func() error {
		if err := s.rollBack(name); err != nil {
			return err
		}
		if start {
			s.mu.Lock()
			defer s.mu.Unlock()
			_, _ = s.postStart() // the real server throws this task's ID away too
		}
		return nil
	})
}

func (s *Server) postStart() (any, *Fault) {
	g := s.state
	switch {
	case g.Container && g.Running:
		return nil, &Fault{Code: 500, Reason: fmt.Sprintf("CT %d already running", g.VMID)}
	case g.HA:
		s.haPending = true
		return s.begin("hastart", func() error { return nil }), nil
	}
	return s.begin(g.pick("qm", "vz")+"start", s.start), nil
}

func (s *Server) rollBack(name string) error {
	g := s.State()
	i := g.find(name)
	switch {
	case i < 0:
		return fmt.Errorf("snapshot '%s' does not exist", name)
	case g.ZFS && i != len(g.Snapshots)-1:
		return fmt.Errorf("can't rollback, '%s' is not most recent snapshot on 'local-zfs:vm-%d-disk-0'", name, g.VMID)
	case g.Snapshots[i].Incomplete:
		return errors.New("unable to rollback to incomplete snapshot (snapstate = prepare)")
	}
	if err := s.stop(); err != nil {
		return err
	}
	s.Set(func(g *State) { g.Lock = "rollback" })
	if g.VolumeError != "" {
		return errors.New(g.VolumeError)
	}
	if s.hooks.Rollback != nil {
		if err := s.hooks.Rollback(name); err != nil {
			return err
		}
	}
	s.Set(func(g *State) { g.Lock, g.Config = "", g.Snapshots[i].Config })
	if g.Snapshots[i].RAM {
		return s.start()
	}
	return nil
}

func (s *Server) start() error {
	g := s.State()
	switch {
	case g.Lock != "":
		return g.locked()
	case g.Running:
		return fmt.Errorf("%s %d already running", g.pick("VM", "CT"), g.VMID)
	case g.StartError != "":
		return errors.New(g.StartError)
	case g.DiesAtStart:
		return nil
	}
	return s.switchPower(s.hooks.Start, true)
}

func (s *Server) stop() error {
	switch g := s.State(); {
	case g.Lock != "":
		return g.locked()
	case !g.Running:
		return nil
	}
	return s.switchPower(s.hooks.Stop, false)
}

func (s *Server) switchPower(hook func() error, running bool) error {
	if hook != nil {
		if err := hook(); err != nil {
			return err
		}
	}
	s.Set(func(g *State) { g.Running = running })
	return nil
}

func (g State) find(snapshot string) int {
	return slices.IndexFunc(g.Snapshots, func(s Snapshot) bool { return s.Name == snapshot })
}

func (g State) locked() error { return fmt.Errorf("%s is locked (%s)", g.pick("VM", "CT"), g.Lock) }
