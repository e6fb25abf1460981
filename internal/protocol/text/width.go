package text

import (
	"unicode"

	"golang.org/x/text/width"
)

// Width returns how many columns of a terminal s takes.
func Width(s string) (columns int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			columns += 2
		default:
			columns++
		}
	}
	return columns
}

// Fit cuts s to that many columns, and marks the cut.
func Fit(s string, columns int) string {
	if Width(s) <= columns {
		return s
	}
	for i, r := range s {
		if columns -= Width(string(r)); columns < 1 && i > 0 {
			return s[:i] + "…"
		} else if columns < 1 {
			break
		}
	}
	return ""
}
