//go:build linux

package live

import (
	"context"
	"fmt"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/sandbox/limit"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

const memoryInterval = 250 * time.Millisecond

// WatchMemory keeps the workspaces together within budget bytes, until ctx ends. Each has its own limit, but those
// add up to more than the machine has. A single one may still have all that it was started with.
func (s *Set) WatchMemory(ctx context.Context, budget int64) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(memoryInterval):
		}
		if all := s.all(); len(all) > 1 {
			holdTo(budget, all)
		}
	}
}

// holdTo ends the sandbox that has the most memory, if they all together have too much.
func holdTo(budget int64, all []*workspace) {
	var largest *sandbox.Sandbox
	var total, most int64
	for _, w := range all {
		session := w.session.Load()
		if session == nil || session.box.Err() != nil {
			continue
		}
		held, allowed := session.box.Memory()
		total, budget = total+held, max(budget, allowed)
		if held > most {
			largest, most = session.box, held
		}
	}
	if total > budget {
		const format = "out of memory: the machine's live workspaces together passed their limit of %s, " +
			"and this one had the most; stop some, or use less"
		largest.End(&limit.Breach{Outcome: job.Ended(job.OutOfMemory, fmt.Sprintf(format, text.Size(budget)))})
	}
}
