package wire

import "playpen/storage"

// CaptureVersion is the version of the calls below. A stick outlives many upgrades of its host.
const CaptureVersion = 1

// Calls from a rescue stick, whose control channel carries these and no runs.
const (
	OpCapture  Op = "capture"  // Capture. A yes means that the operator is waiting for this disk.
	OpChunk    Op = "chunk"    // Piece, Grant.
	OpCaptured Op = "captured" // Captured. A yes means that the operator's command has been told.
)

// Capture offers a disk.
type Capture struct {
	Version int `json:"version"`
}

// Captured ends a capture. It names the chunk index, or says what went wrong.
type Captured struct {
	Index storage.Ref `json:"index,omitzero"`
	Error string      `json:"error,omitempty"`
}

// CaptureState is what the host tells the operator of a capture.
type CaptureState struct {
	// ID is where the objects lie in the bucket.
	ID      string `json:"id"`
	Started bool   `json:"started,omitempty"`
	// Granted is how many bytes the stick has been allowed to send.
	Granted int64 `json:"granted,omitempty"`
	// Index is set once the stick says that all is sent. Nothing has been checked.
	Index storage.Ref `json:"index,omitzero"`
}
