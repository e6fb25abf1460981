package source

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/rogpeppe/go-internal/diff"
)

// maxFineEdits is the most edits that udiff is asked to print, since it reads the whole file for each.
const maxFineEdits = 1000

// compareLines returns the hunks of a unified diff.
func compareLines(before, after []byte) string {
	edits := editsBetween(before, after)
	if len(edits) > maxFineEdits {
		return anchoredHunks(before, after)
	}
	whole, _ := udiff.ToUnified("a", "b", string(before), edits, udiff.DefaultContextLines) // The edits are in order.
	return withoutHeader(whole)
}

// editsBetween compares in two rounds, both of which are quick whatever the texts hold. The first goes by the lines
// that occur only once. The second looks closely between those, and gives up on a stretch after a hundred changes.
func editsBetween(before, after []byte) (edits []udiff.Edit) {
	for _, coarse := range anchoredEdits(before, after) {
		for _, fine := range udiff.Lines(string(before[coarse.Start:coarse.End]), coarse.New) {
			edits = append(edits, udiff.Edit{Start: coarse.Start + fine.Start, End: coarse.Start + fine.End, New: fine.New})
		}
	}
	return edits
}

func anchoredHunks(before, after []byte) string {
	return withoutHeader(string(diff.Diff("a", before, "b", after)))
}

func withoutHeader(unified string) string {
	_, hunks, _ := strings.Cut(unified, "\n+++ b\n")
	return hunks
}

// anchoredEdits returns anchoredHunks as edits.
func anchoredEdits(before, after []byte) (edits []udiff.Edit) {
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
	lines := strings.SplitAfter(anchoredHunks(before, after), "\n")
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
