package source

import (
	"bytes"
	"fmt"
	"strings"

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

// editsBetween returns the edits that the diff shows. udiff's own comparison gives up after a hundred changed lines.
func editsBetween(before, after []byte) (edits []udiff.Edit) {
	starts := []int{0}
	for line := range bytes.Lines(before) {
		starts = append(starts, starts[len(starts)-1]+len(line))
	}
	var added strings.Builder
	// The edit that is being read replaces the lines from first up to next.
	first, next := 0, 0
	endEdit := func() {
		if first < next || added.Len() > 0 {
			edits = append(edits, udiff.Edit{Start: starts[first], End: starts[next], New: added.String()})
		}
		added.Reset()
	}
	lines := strings.SplitAfter(compareLines(before, after), "\n")
	for i, line := range lines[:len(lines)-1] {
		switch line[0] {
		case '@':
			endEdit()
			_, _ = fmt.Sscanf(line, "@@ -%d", &next)
			next = max(next-1, 0)
			first = next
		case ' ':
			endEdit()
			next++
			first = next
		case '-':
			next++
		case '+':
			if strings.HasPrefix(lines[i+1], `\`) { // That line says that this one has no end.
				line = strings.TrimSuffix(line, "\n")
			}
			added.WriteString(line[1:])
		}
	}
	endEdit()
	return edits
}
