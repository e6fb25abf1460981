package relay

import (
	"encoding/base64"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"playpen/internal/protocol/job"
)

func TestHowATextIsSplitMakesNoDifference(t *testing.T) {
	values := map[string]string{"A": "abab", "B": "ababc", "C": "bca"}
	parts := rapid.SliceOfN(rapid.StringOfN(rapid.RuneFrom([]rune("abc ")), 0, 6, -1), 0, 12)
	// The longest goes first, as a Replacer takes the first that fits.
	want := strings.NewReplacer("ababc", job.Placeholder("B"), "abab", job.Placeholder("A"), "bca", job.Placeholder("C"))
	for seed := range 3000 {
		split, s, got := parts.Example(seed), newScrubber(values), ""
		for _, part := range split {
			got += string(s.scrub([]byte(part), false))
		}
		got += string(s.scrub(nil, true))
		if whole := strings.Join(split, ""); got != want.Replace(whole) || s.scrubWhole(whole) != got {
			t.Fatalf("%q gives %q", split, got)
		}
	}
}

func TestOnlyWhatMayBeASecretIsHeldBack(t *testing.T) {
	s := newScrubber(map[string]string{"A": "sk-123456"})
	for _, step := range [][2]string{{"data: s\n\n", "data: s\n\n"}, {"ask-12", "a"}, {"0", "sk-120"}} {
		if got := string(s.scrub([]byte(step[0]), false)); got != step[1] {
			t.Errorf("%q gives %q", step[0], got)
		}
	}
}

func TestASecretIsFoundInOtherForms(t *testing.T) {
	const value = `sk/12+"3456789`
	s := newScrubber(map[string]string{"A": value})
	for _, form := range []string{`sk%2F12%2B%223456789`, `sk/12+\"3456789`, `sk\/12+\"3456789`} {
		if got := s.scrubWhole(form); got != job.Placeholder("A") {
			t.Errorf("%q gives %q", form, got)
		}
	}
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + value + ":"))
		if got := s.scrubWhole(encoded); strings.Contains(got, encoded[8:16]) {
			t.Errorf("%q gives %q", encoded, got)
		}
	}
}
