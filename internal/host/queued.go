package host

import (
	"slices"
	"time"
)

// A queue holds the runs that are queued and not on offer. It has a line for each
// value of job.Run.On, oldest first, so that no machine searches another's runs.
type queue map[string][]*live

func (q queue) length() (n int) {
	for _, line := range q {
		n += len(line)
	}
	return n
}

// enqueue puts l in its line, behind all that were submitted no later.
func (h *Host) enqueue(l *live) {
	delete(h.active, l.ID)
	i, _ := slices.BinarySearchFunc(h.queue[l.On], l.Submitted, func(other *live, t time.Time) int {
		if other.Submitted.After(t) {
			return 1
		}
		return -1
	})
	h.queue[l.On] = slices.Insert(h.queue[l.On], i, l)
}

// dequeue takes l out of its line, if it is in one.
func (h *Host) dequeue(l *live) {
	if h.active[l.ID] != nil {
		return
	}
	h.active[l.ID] = l
	line := h.queue[l.On]
	switch i := slices.Index(line, l); {
	case i < 0:
	case len(line) == 1:
		delete(h.queue, l.On)
	case i == 0:
		line[0], h.queue[l.On] = nil, line[1:]
	default:
		h.queue[l.On] = slices.Delete(line, i, i+1)
	}
}
