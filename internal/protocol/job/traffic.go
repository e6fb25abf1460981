package job

import (
	"maps"
	"slices"
	"sync"

	"playpen/internal/protocol/text"
)

const (
	// MaxConnections is how many targets each side lists for one run. The last stands for all others too.
	MaxConnections = 100
	// maxCounted is how many targets a Traffic tells apart.
	maxCounted   = 1000
	otherTargets = "others"
)

// Whose word a Connection is.
const (
	SeenByHost    = "host"
	SeenByMachine = "machine"
)

// A Connection sums up a run's connections to one server. The bytes are those that the job sent and received.
type Connection struct {
	Target   string `json:"target"`
	Count    int64  `json:"count"`
	Sent     int64  `json:"sent"`
	Received int64  `json:"received"`
	SeenBy   string `json:"seen_by"`
}

func (c Connection) plus(other Connection, sign int64) Connection {
	c.Count += sign * other.Count
	c.Sent += sign * other.Sent
	c.Received += sign * other.Received
	return c
}

// Traffic counts the connections of one sandbox. The zero value is ready, and it is safe for concurrent use.
type Traffic struct {
	mu     sync.Mutex
	totals map[string]Connection
}

// Add counts more for c's target.
func (t *Traffic) Add(c Connection) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.totals == nil {
		t.totals = map[string]Connection{}
	}
	if _, known := t.totals[c.Target]; !known && len(t.totals) >= maxCounted {
		c.Target = otherTargets
	}
	t.totals[c.Target] = c.plus(t.totals[c.Target], 1)
}

func (t *Traffic) soFar() map[string]Connection {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.totals)
}

// Watch returns a function that lists what has been added since, by target.
func (t *Traffic) Watch(seenBy string) func() []Connection {
	before := t.soFar()
	return func() (list []Connection) {
		now := t.soFar()
		for _, target := range slices.Sorted(maps.Keys(now)) {
			c := now[target].plus(before[target], -1)
			c.SeenBy = seenBy
			switch last := len(list) - 1; {
			case now[target] == before[target]:
			case len(list) < MaxConnections:
				list = append(list, c)
			default:
				list[last] = list[last].plus(c, 1)
				list[last].Target = otherTargets
			}
		}
		return list
	}
}

// CheckedConnections returns a machine's list as the host keeps it. It cannot pass for the host's own.
func CheckedConnections(list []Connection) (checked []Connection) {
	for _, c := range list[:min(len(list), MaxConnections)] {
		checked = append(checked, Connection{
			text.Clip(c.Target, 300), max(c.Count, 0), max(c.Sent, 0), max(c.Received, 0), SeenByMachine,
		})
	}
	return checked
}
