//go:build linux

package sandbox

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
)

// A Tag marks the processes of one command in a live sandbox.
type Tag = limit.Tag

// NewTag returns a tag for work that an older process does, and takes the tag for by itself.
func NewTag() Tag { return limit.NewTag() }

// A Process is a command that has been started.
type Process struct {
	Tag Tag
	// PID is its number in the sandbox, or zero if it could not be executed.
	PID int

	name string
	// stays says that it has no timeout, so that nobody may be waiting for it.
	stays bool
	exit  Exit
	// last is closed once no process at all is left in the sandbox. That is told only to the newest command.
	started, ended, last chan struct{}
}

// Done is closed once the process has ended, unless the sandbox ends first.
func (p *Process) Done() <-chan struct{} { return p.ended }

// Exit returns how the process ended. Call it after Done is closed.
func (p *Process) Exit() Exit { return p.exit }

func (p *Process) isLast() bool {
	select {
	case <-p.last:
		return true
	default:
		return false
	}
}

// children keeps track of a sandbox's processes from its supervisor's reports. The zero value has none.
type children struct {
	mu      sync.Mutex
	running map[Tag]*Process
	newest  *Process
	// background has, by PID, the names of the processes that no command waits for. Those of the search before are
	// kept in earlier, since the report of a death may come just after a search has missed the process.
	background, earlier map[int]string
	// killed names those of them that somebody other than the runner has killed.
	killed []string
}

func (c *children) add(command Command) *Process {
	p := &Process{
		Tag: limit.NewTag(), name: filepath.Base(command.Args[0]), stays: command.Timeout == 0,
		started: make(chan struct{}), ended: make(chan struct{}), last: make(chan struct{}),
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running, c.background = map[Tag]*Process{}, map[int]string{}
	}
	c.running[p.Tag], c.newest = p, p
	return p
}

// take acts on a report, and returns whether any command is still running.
func (c *children) take(r report) (busy bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.running[r.Tag]
	switch {
	case p == nil:
		c.noteKilled(r.PID)
	case r.Exit != nil:
		if r.Exit.Status == job.ExitKilled {
			c.noteKilled(p.PID)
		}
		c.forget(p.PID)
		delete(c.running, p.Tag)
		p.exit = *r.Exit
		defer close(p.ended) // Whoever wakes up must see last closed too, if it is.
	default:
		p.PID = r.PID
		if p.stays {
			c.background[p.PID] = p.name
		}
		close(p.started)
	}
	if r.Empty && len(c.running) == 0 && c.newest != nil {
		close(c.newest.last)
		c.newest, c.background, c.earlier = nil, map[int]string{}, nil
	}
	for _, p := range c.running {
		busy = busy || !p.stays
	}
	return busy
}

func (c *children) noteKilled(pid int) {
	const mostNames = 100
	name := cmp.Or(c.background[pid], c.earlier[pid])
	if name != "" && len(c.killed) < mostNames {
		c.killed = append(c.killed, name)
	}
	c.forget(pid)
}

func (c *children) forget(pid int) {
	delete(c.background, pid)
	delete(c.earlier, pid)
}

// expectDeaths keeps processes that the runner is about to kill from counting as lost.
func (c *children) expectDeaths(processes []limit.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range processes {
		c.forget(p.PID)
	}
}

// awaited returns the tags of the commands that somebody waits for, and whether any process may be there at all.
func (c *children) awaited() (tags []Tag, anyLeft bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for tag, p := range c.running {
		if !p.stays {
			tags = append(tags, tag)
		}
	}
	return tags, c.newest != nil
}

// setBackground takes in a search for the processes that no command waits for.
func (c *children) setBackground(found []limit.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := map[int]string{}
	for _, p := range found {
		if p.IsKilled() {
			c.noteKilled(p.PID)
		} else if !p.HasEnded() {
			now[p.PID] = p.Name()
		}
	}
	c.background, c.earlier = now, c.background
}

// takeKilled returns the names of the processes that were lost since the last call.
func (c *children) takeKilled() (names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	names, c.killed = c.killed, nil
	return names
}

// bystanders names the processes that the end of the sandbox takes with it, and whose loss no result of their own
// tells.
func (c *children) bystanders() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.background))
}
