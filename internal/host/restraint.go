package host

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
)

const (
	// maxItems bounds the values in a message's body, since each takes far more memory than "{},".
	maxItems = maxUnsigned + 1000
	// maxNamed is about how much memory the names of one run's outputs may take. Later ones are numbered.
	maxNamed = 12 << 20
	// maxDeclared is the same for all that a machine has declared of its runs.
	maxDeclared = 20 << 20
	maxAnswer   = 2000
	// linesAtOnce is how much of the host's log a machine may cause, and then a line a second.
	linesAtOnce = 100
)

// A restraint keeps one machine, over all its connections, from crowding the others out.
type restraint struct {
	// turn is held while a message is handled, so that one at most waits for Host.mu.
	turn sync.Mutex

	mu sync.Mutex
	// paidUntil is when the lines that it has caused will have been earned.
	paidUntil time.Time
}

func (h *Host) restraint(machine string) *restraint {
	r, _ := h.restraints.LoadOrStore(machine, new(restraint))
	return r.(*restraint)
}

// logFor logs what a machine can make happen at will, unless it does so too often.
func (h *Host) logFor(machine, format string, args ...any) {
	r := h.restraint(machine)
	r.mu.Lock()
	defer r.mu.Unlock()
	if owed := max(0, time.Until(r.paidUntil)); owed < linesAtOnce*time.Second {
		r.paidUntil = time.Now().Add(owed + time.Second)
		h.Logf("%s", text.Clip(fmt.Sprintf(format, args...), maxAnswer)) // It may quote the machine.
	}
}

func decoded[T any](m wire.Message, use func(T) (any, error)) (any, error) {
	if bytes.Count(m.Body, []byte(",")) > maxItems {
		return nil, wire.Final("a %.20s message is over the limit of %d items", m.Op, maxItems)
	}
	var body T
	if err := m.Decode(&body); err != nil {
		return nil, err
	}
	return use(body)
}

// weigh returns about how much memory the record of a file with those texts takes.
func weigh(texts ...string) int {
	encoded, _ := json.Marshal(texts)
	return 200 + len(encoded)
}

// checkDeclared has l's machine start its lists again later if it has too much declared at once.
func (h *Host) checkDeclared(l *live) error {
	total := 0
	for _, other := range h.active {
		if other.Machine == l.Machine && other.upload != nil {
			total += other.upload.weight
		}
	}
	if total > maxDeclared && l.upload != nil && total > l.upload.weight {
		l.upload = nil
		l.hold(nil)
		return retry("this machine has declared too many files at once; let other runs finish")
	}
	return nil
}
