package control

import (
	"sync"

	"playpen/internal/protocol/wire"
)

// An outbox holds the messages that wait for a machine to read them. It takes memory only for those that it holds.
type outbox struct {
	added chan struct{}

	mu          sync.Mutex
	waiting     []wire.Message
	most, extra int
}

func (o *outbox) open(most int) { o.added, o.most = make(chan struct{}, 1), most }

func (o *outbox) growTo(most int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.most = max(o.most, most)
}

func (o *outbox) allowExtra(extra int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.extra = extra
}

// add reports whether there was room for m.
func (o *outbox) add(m wire.Message) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.waiting) >= o.most+o.extra {
		return false
	}
	o.waiting = append(o.waiting, m)
	select {
	case o.added <- struct{}{}:
	default:
	}
	return true
}

// take waits for the oldest message, unless done is closed first.
func (o *outbox) take(done <-chan struct{}) (_ wire.Message, ok bool) {
	for {
		o.mu.Lock()
		if len(o.waiting) > 0 {
			m := o.waiting[0]
			o.waiting[0], o.waiting = wire.Message{}, o.waiting[1:]
			o.mu.Unlock()
			return m, true
		}
		o.mu.Unlock()
		select {
		case <-o.added:
		case <-done:
			return wire.Message{}, false
		}
	}
}
