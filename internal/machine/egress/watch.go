package egress

import (
	"fmt"
	"io"
	"slices"
	"sync"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/reach"
	"playpen/internal/protocol/text"
)

// A watcher hears what is denied while one command runs. The proxy cannot tell which process has asked,
// so commands that run side by side hear of each other's denials.
type watcher struct {
	// mu is held while a line is written, so that none follows the end of the watch.
	mu      sync.Mutex
	notices io.Writer
	told    map[string]bool
	denied  []job.Denial
}

// Use is what a command has done with the network.
type Use struct {
	Denied      []job.Denial
	Connections []job.Connection
}

// Watch has each denial, and each failure to connect, written to notices once as a line.
// After stop nothing more is written.
func (p *Proxy) Watch(notices io.Writer) (stop func() Use) {
	connections := p.traffic.Watch(job.SeenByMachine)
	w := &watcher{notices: notices, told: map[string]bool{}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, w)
	return func() Use {
		// A command may end as soon as it is refused, with the packet that tells of it still unread.
		for _, flush := range p.flushes {
			flush()
		}
		p.mu.Lock()
		p.watchers = slices.DeleteFunc(p.watchers, func(other *watcher) bool { return other == w })
		p.mu.Unlock()

		w.mu.Lock()
		defer w.mu.Unlock()
		w.notices = io.Discard
		return Use{slices.Clone(w.denied), connections()}
	}
}

func (p *Proxy) report(d *reach.Denial) { p.tell(d.Target, d.Message, d) }

func (p *Proxy) tell(key, line string, d *reach.Denial) {
	p.mu.Lock()
	watchers := slices.Clone(p.watchers)
	p.mu.Unlock()
	for _, w := range watchers {
		w.tell(key, line, d)
	}
}

func (w *watcher) tell(key, line string, d *reach.Denial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.told[key] || len(w.told) >= job.MaxDenials {
		return
	}
	w.told[key] = true
	if d != nil {
		w.denied = append(w.denied, job.Denial(*d))
	}
	fmt.Fprintf(w.notices, "playpen: %s\n", text.Clip(line, 1000))
}
