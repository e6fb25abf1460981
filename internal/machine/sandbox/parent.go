//go:build linux

package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// A parent is the supervisor as it sees itself. It starts commands and reaps every process that ends.
// All else is done by the runner, from outside, where the job's limits cannot hold it up.
type parent struct {
	setup
	confined bool
	// javaOptions is set where the JVM cannot find the job's limits by itself.
	javaOptions string
	reports     *json.Encoder
	// commands has those that are running, by PID.
	commands map[int]Tag
}

// serve returns when the socket ends, as it does when the runner dies. Pdeathsig would fire when one of its
// threads does.
func (p *parent) serve(runner *json.Decoder) {
	syscall.Umask(0o022)
	childEnded := make(chan os.Signal, 1)
	signal.Notify(childEnded, syscall.SIGCHLD)
	requests := make(chan request)
	go func() {
		defer close(requests)
		for {
			var r request
			if runner.Decode(&r) != nil {
				return
			}
			requests <- r
		}
	}()
	p.report(report{})
	for {
		select {
		case <-childEnded:
			p.reap()
		case r, open := <-requests:
			switch {
			case !open:
				return
			case r.Launch != nil:
				p.launch(*r.Launch)
			default:
				sendSocket(r.Socket)
			}
		}
	}
}

// report ignores errors, because serve notices a runner that has gone.
func (p *parent) report(r report) { _ = p.reports.Encode(r) }

func (p *parent) launch(command launch) {
	files := receiveFiles(fileSocket, command.Files)
	pid, failure := 0, Exit{126, "the sandbox has run out of descriptors"}
	if len(files) == command.Files {
		pid, failure = p.execute(command, files)
	}
	closeAll(files)
	p.report(report{Tag: command.Tag, PID: pid})
	if pid == 0 {
		p.report(report{Tag: command.Tag, Exit: &failure})
		p.reap()
		return
	}
	p.commands[pid] = command.Tag
}

// reap reports the processes that have ended. The last report says whether any is left.
func (p *parent) reap() {
	var last *report
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if errors.Is(err, unix.ECHILD) {
			last = cmp.Or(last, &report{})
			last.Empty = true
		}
		if last != nil {
			p.report(*last)
		}
		if pid <= 0 {
			return
		}
		last = p.ended(pid, status)
	}
}

// ended returns the report of a process's end, or nil if the runner need not know.
func (p *parent) ended(pid int, status unix.WaitStatus) *report {
	tag, isCommand := p.commands[pid]
	delete(p.commands, pid)
	switch {
	case isCommand && status.Signaled():
		return &report{Tag: tag, Exit: &Exit{128 + int(status.Signal()), "killed by " + signalName(status.Signal())}}
	case isCommand:
		return &report{Tag: tag, Exit: &Exit{Status: status.ExitStatus()}}
	case p.Live && status.Signal() == unix.SIGKILL:
		return &report{PID: pid}
	}
	return nil
}

// sendSocket answers with a message that holds no descriptor if it cannot make the socket.
func sendSocket(family int) {
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		_, _ = unix.Write(fileSocket, []byte{0})
		return
	}
	_ = sendFile(fileSocket, fd)
	unix.Close(fd)
}
