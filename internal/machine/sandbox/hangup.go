//go:build linux

package sandbox

import "golang.org/x/sys/unix"

// HangUp sends SIGHUP to a command and then to the rest of its process group, as the loss of a terminal would.
func (s *Sandbox) HangUp(command *Process) {
	s.Signal(command, unix.SIGHUP)
	for _, p := range s.supervisor.job().Processes() {
		if p.InGroup(command.PID) && s.Err() == nil {
			p.Signal(unix.SIGHUP)
		}
	}
}
