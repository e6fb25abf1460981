package stdio

import (
	"context"
	"os"
	"sync"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
)

// sessions has as its keys the workspaces that are to end with our Python, until they are stopped or removed.
type sessions struct{ sync.Map }

// stopIfOrphaned ends the processes of those workspaces if the Python with that ID has died. Otherwise they would run,
// and keep the server of --local up, until the workspaces expire. A Python that lives on has only changed its child.
func (s *sessions) stopIfOrphaned(ctx context.Context, h home.Host, python int) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	c := client.New(h)
	defer c.Close()
	for name := range s.Range {
		if !hasDied(python) {
			return
		}
		_ = c.StopWorkspace(ctx, name.(string)) // Nobody is left to tell.
	}
}

// hasDied waits a little, because a process closes its pipes before its children get another parent.
func hasDied(parent int) bool {
	for range 50 {
		if os.Getppid() != parent {
			return true
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}
