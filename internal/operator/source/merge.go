package source

import (
	"bytes"

	"github.com/aymanbagabas/go-udiff"
)

// merge returns base with the edits of both sides. It fails if they overlap.
func merge(base, yours, theirs []byte) (_ []byte, ok bool) {
	for _, data := range [][]byte{base, yours, theirs} {
		if bytes.IndexByte(data, 0) >= 0 {
			return nil, false
		}
	}
	yourEdits, theirEdits := editsBetween(base, yours), editsBetween(base, theirs)
	if overlap(yourEdits, theirEdits) {
		return nil, false
	}
	edits, ok := udiff.Merge(yourEdits, theirEdits)
	merged, err := udiff.ApplyBytes(base, edits)
	return merged, ok && err == nil
}

// overlap reports whether two different edits touch. Git counts those in neighbouring lines too, since nothing says
// that they make sense together. udiff.Merge would guess.
func overlap(x, y []udiff.Edit) bool {
	for len(x) > 0 && len(y) > 0 {
		switch {
		case x[0] == y[0]:
			x, y = x[1:], y[1:]
		case x[0].End < y[0].Start:
			x = x[1:]
		case y[0].End < x[0].Start:
			y = y[1:]
		default:
			return true
		}
	}
	return false
}
