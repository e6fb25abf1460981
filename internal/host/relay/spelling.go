package relay

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// A match is where a text holds a secret.
type match struct{ start, end int }

// undecided is the end of a match that the text's next part may complete.
const undecided = math.MaxInt

// find returns the first match from there on, or an undecided one at the end of the text.
// Servers differ in which punctuation they escape, and how, so each byte may have any of its spellings.
func find(text, secret []byte, from int, isLast bool) match {
	for at := nextCandidate(text, secret, from); at < len(text); at = nextCandidate(text, secret, at+1) {
		length, mayGoOn := spelledAtStart(text[at:], secret)
		if mayGoOn && !isLast {
			return match{at, undecided}
		}
		if length > 0 {
			return match{at, at + length}
		}
	}
	return match{len(text), undecided}
}

// nextCandidate skips quickly over the bytes at which the secret cannot begin.
func nextCandidate(text, secret []byte, from int) int {
	const enough = 16
	plain := secret[:min(len(secret), enough)]
	if i := slices.IndexFunc(plain, isEscapable); i >= 0 {
		plain = plain[:i]
	}
	i := bytes.Index(text[from:], plain)
	if len(plain) == 0 {
		i = bytes.IndexAny(text[from:], string(secret[:1])+`%\&+`)
	}
	if i < 0 {
		return max(from, len(text)-len(plain))
	}
	return from + i
}

// spelledAtStart returns the length of the secret's longest spelling at the start of text, or zero.
// It also reports whether the text ends in the middle of one.
func spelledAtStart(text, secret []byte) (length int, mayGoOn bool) {
	ends := []int{0}
	for _, b := range secret {
		var next []int
		for _, end := range ends {
			rest := text[end:]
			for _, spelling := range spellings[b] {
				if bytes.HasPrefix(rest, spelling) && !slices.Contains(next, end+len(spelling)) {
					next = append(next, end+len(spelling))
				}
				mayGoOn = mayGoOn || len(rest) < len(spelling) && bytes.HasPrefix(spelling, rest)
			}
		}
		if ends = next; len(ends) == 0 {
			return 0, mayGoOn
		}
	}
	return slices.Max(ends), mayGoOn
}

func isEscapable(b byte) bool { return len(spellings[b]) > 1 }

// spellings has each byte as it is and, if it is no letter or digit, as a URL, JSON or HTML may have it.
var spellings = func() (all [256][][]byte) {
	special := map[byte]string{' ': "+", '"': "&quot;", '&': "&amp;", '<': "&lt;", '>': "&gt;", '\'': "&apos;"}
	for i := range all {
		b := byte(i)
		all[b] = [][]byte{{b}}
		if '0' <= b && b <= '9' || 'A' <= b && b <= 'Z' || 'a' <= b && b <= 'z' || b < ' ' || b > '~' {
			continue
		}
		for _, format := range []string{`%%%02X`, `%%%02x`, `\u%04X`, `\u%04x`, `\%c`, `&#%d;`, `&#x%X;`, `&#x%x;`} {
			all[b] = append(all[b], fmt.Appendf(nil, format, b))
		}
		if spelling, has := special[b]; has {
			all[b] = append(all[b], []byte(spelling))
		}
	}
	return all
}()
