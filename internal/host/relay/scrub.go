package relay

import (
	"bytes"
	"encoding/base64"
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

func newScrubber(sets ...map[string]string) *scrubber {
	s := &scrubber{}
	for _, values := range sets {
		for name, value := range values {
			s.add(value, job.Placeholder(name))
			s.addBase64(value, job.Placeholder(name))
		}
	}
	return s
}

// addBase64 adds what a value looks like as a part of any base64.
func (s *scrubber) addBase64(value, placeholder string) {
	const shortest = 8 // Fewer digits would turn up in other data by chance.
	forURL := strings.NewReplacer("+", "-", "/", "_")
	for offset := range 3 {
		if digits := base64Within(value, offset); len(digits) >= shortest {
			s.add(digits, base64Within(placeholder, offset))
			s.add(forURL.Replace(digits), forURL.Replace(base64Within(placeholder, offset)))
		}
	}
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
	// next has where each secret is next found, so that none is searched for twice in the same bytes.
	next, done := make([]match, len(s.swaps)), 0
	for i, w := range s.swaps {
		next[i] = find(text, w.secret, 0, isLast)
	}
	for {
		first, placeholder := match{len(text), undecided}, []byte(nil)
		for i, w := range s.swaps {
			if next[i].start < done {
				next[i] = find(text, w.secret, done, isLast)
			}
			if next[i].start < first.start || next[i].start == first.start && next[i].end > first.end {
				first, placeholder = next[i], w.placeholder
			}
		}
		clean = append(clean, text[done:first.start]...)
		if first.end == undecided {
			s.held = bytes.Clone(text[first.start:])
			return clean
		}
		clean, done = append(clean, placeholder...), first.end
	}
}
