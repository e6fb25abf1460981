package job

import (
	"fmt"
	"time"
)

// The stated limits of a run. Those of its input are in package tree.
const (
	DefaultTimeout = 10 * time.Minute
	MaxTimeout     = 365 * 24 * time.Hour

	MaxOutputs     = 10_000
	MaxOutputBytes = 4 << 30
	// MaxSkipped is how many files that were left out are named one by one.
	MaxSkipped = 1000

	// MaxPieceSize bounds what one cut upload costs.
	MaxPieceSize = 16 << 20
	MaxPieces    = 1024

	// MaxLogSize holds for stdout and for stderr.
	MaxLogSize = 64 << 20

	MaxQueued = 10_000
)

// Exit statuses that are not the script's own.
const (
	ExitTimedOut  = 124
	ExitPlaypen   = 125
	ExitCancelled = 130
	ExitKilled    = 137
)

// MaxCutMarkSize is the most that CutMark returns.
const MaxCutMarkSize = 64

// CutMark stands in a log where that many bytes were left out.
func CutMark(bytes int64) string { return fmt.Sprintf("\n[playpen: %d bytes cut here]\n", bytes) }
