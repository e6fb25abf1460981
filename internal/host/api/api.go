// Package api is the Unix socket between playpen and playpen-serve. Each connection
// carries one request, in the frames of package wire. Only its owner can open it.
package api

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
)

const version = 1

const (
	opSubmit    wire.Op = "submit"
	opFollow    wire.Op = "follow"
	opUpdate    wire.Op = "update"
	opCancel    wire.Op = "cancel"
	opStatus    wire.Op = "status"
	opPrune     wire.Op = "prune"
	opStepAside wire.Op = "step-aside"

	opPlace           wire.Op = "place"
	opReset           wire.Op = "reset"
	opRemoveWorkspace wire.Op = "remove-workspace"
)

type request struct {
	Version   int            `json:"version"`
	Wait      time.Duration  `json:"wait,omitempty"`
	InputSize int64          `json:"input_size,omitempty"`
	Picked    bool           `json:"picked,omitempty"`
	From      job.Offsets    `json:"from,omitzero"`
	Follow    bool           `json:"follow,omitempty"`
	Need      job.Need       `json:"need,omitzero"`
	Order     job.ResetOrder `json:"order,omitzero"`
	Name      string         `json:"name,omitempty"`
}

// Status is what a running playpen-serve says of itself.
type Status struct {
	// OnDemand says that it was started for --local, and that no other machine can reach it.
	OnDemand bool                        `json:"on_demand"`
	Machines map[string]job.MachineState `json:"machines"`
}

// withAddress calls use with a name for path that fits in a socket address.
func withAddress[T any](path string, use func(address string) (T, error)) (v T, _ error) {
	const limit = 100
	if len(path) <= limit {
		return use(path)
	}
	if runtime.GOOS != "linux" {
		return v, fmt.Errorf("the path %s is too long for a socket; set $PLAYPEN_HOME to a shorter one", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return v, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
