package relay

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"playpen/internal/protocol/job"
)

// A scrubber puts placeholders in the place of secrets, in a text that may come in parts.
type scrubber struct {
	swaps []swap
	// held is the end of the last part, which may be the start of a secret.
	held []byte
}

type swap struct{ secret, placeholder []byte }

// newScrubber knows each value as it is, as a URL or JSON would have it, and as a part of any base64.
func newScrubber(values map[string]string) *scrubber {
	s := &scrubber{}
	for name, value := range values {
		placeholder := job.Placeholder(name)
		quoted, _ := json.Marshal(value)
		inJSON := string(quoted[1 : len(quoted)-1])
		for _, form := range []string{value, url.QueryEscape(value), inJSON, strings.ReplaceAll(inJSON, "/", `\/`)} {
			s.add(form, placeholder)
		}
		const shortest = 8 // Fewer digits would turn up in other data by chance.
		for offset := range 3 {
			if digits := base64Within(value, offset); len(digits) >= shortest {
				s.add(digits, base64Within(placeholder, offset))
			}
		}
	}
	return s
}

// base64Within returns the digits that depend on s alone, if that many bytes come before it in a text.
func base64Within(s string, offset int) string {
	encoded := base64.StdEncoding.EncodeToString([]byte(strings.Repeat(" ", offset) + s))
	return encoded[(8*offset+5)/6 : 8*(offset+len(s))/6]
}

func (s *scrubber) add(secret, placeholder string) {
	if !slices.ContainsFunc(s.swaps, func(known swap) bool { return string(known.secret) == secret }) {
		s.swaps = append(s.swaps, swap{[]byte(secret), []byte(placeholder)})
	}
}

// isInName reports whether the name of a header holds a secret. Names have no letter case.
func (s *scrubber) isInName(name string) bool {
	lower := bytes.ToLower([]byte(name))
	return slices.ContainsFunc(s.swaps, func(w swap) bool { return bytes.Contains(lower, bytes.ToLower(w.secret)) })
}

func (s *scrubber) scrubWhole(text string) string { return string(s.scrub([]byte(text), true)) }

// scrub returns what can be passed on once part has come. Unless it is the last, an end that may turn out to be a
// secret waits for the next.
func (s *scrubber) scrub(part []byte, isLast bool) (clean []byte) {
	text := append(s.held, part...)
	undecided := len(text)
	if !isLast {
		undecided = s.firstUndecided(text)
	}
	// next has where each secret is next found, so that none is searched for twice in the same bytes.
	next, done := make([]int, len(s.swaps)), 0
	for i, w := range s.swaps {
		next[i] = indexFrom(text, w.secret, 0)
	}
	for {
		first := -1
		for i, w := range s.swaps {
			if next[i] < done {
				next[i] = indexFrom(text, w.secret, done)
			}
			isLonger := first >= 0 && next[i] == next[first] && len(w.secret) > len(s.swaps[first].secret)
			if next[i] < undecided && (first < 0 || next[i] < next[first] || isLonger) {
				first = i
			}
		}
		if first < 0 {
			break
		}
		clean = append(append(clean, text[done:next[first]]...), s.swaps[first].placeholder...)
		if done = next[first] + len(s.swaps[first].secret); done > undecided {
			undecided = done + s.firstUndecided(text[done:])
		}
	}
	s.held = bytes.Clone(text[undecided:])
	return append(clean, text[done:undecided]...)
}

// firstUndecided returns where the longest end of text begins that is the start of a secret, but not all of it.
func (s *scrubber) firstUndecided(text []byte) int {
	first := len(text)
	for _, w := range s.swaps {
		for i := max(0, len(text)-len(w.secret)+1); i < first; i++ {
			if bytes.HasPrefix(w.secret, text[i:]) {
				first = i
			}
		}
	}
	return first
}

// indexFrom returns the length of text if the word is not in it from there on.
func indexFrom(text, word []byte, from int) int {
	if i := bytes.Index(text[from:], word); i >= 0 {
		return from + i
	}
	return len(text)
}
