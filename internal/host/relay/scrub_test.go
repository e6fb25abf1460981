package relay

import (
	"encoding/base64"
	"net/url"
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

func TestASecretIsFoundHoweverItsPunctuationIsEscaped(t *testing.T) {
	for value, forms := range map[string][]string{
		`sk/12+"34`: {
			`sk%2F12%2B%2234`, `sk%2f12%2b%2234`, `sk/12%2B%2234`, `sk/12+\"34`, `sk\/12+\"34`,
			`sk/12\u002B\u002234`, `sk&#x2F;12&#43;&quot;34`,
		},
		`<a b%25\c&`: {`<a b%25\c&`, `%3Ca+b%2525%5Cc%26`, `\u003ca b%25\\c\u0026`, `&lt;a%20b%25\c&amp;`},
	} {
		for _, form := range forms {
			text := `\%(` + form + ")"
			for cut := range len(text) {
				s := newScrubber(map[string]string{"A": value})
				got := string(s.scrub([]byte(text[:cut]), false)) + string(s.scrub([]byte(text[cut:]), true))
				if got != `\%(`+job.Placeholder("A")+")" {
					t.Errorf("%q, cut at %d, gives %q", text, cut, got)
				}
			}
		}
	}
}

func TestASecretIsFoundInBase64(t *testing.T) {
	const value = `sk-???>>>~~~3456789`
	s := newScrubber(map[string]string{"A": value})
	for _, user := range []string{"", "a:", "ab:", "abc:"} {
		login := []byte(user + value + ":")
		standard := base64.StdEncoding.EncodeToString(login)
		for _, encoded := range []string{standard, url.QueryEscape(standard), base64.URLEncoding.EncodeToString(login)} {
			if got := s.scrubWhole(encoded); strings.Contains(got, encoded[8:16]) {
				t.Errorf("%q gives %q", encoded, got)
			}
		}
	}
}

func TestAReplacedValueIsStillTakenOut(t *testing.T) {
	g := new(Relay).Grant(Holder{}, job.Network{Secrets: []string{"A@api.test:443"}})
	g.Supply(map[string]string{"A": "the-first"})
	g.Supply(map[string]string{"A": "the-second"})
	current, ever := g.secrets()
	got := newScrubber(ever...).scrubWhole("the-first the-second")
	if current["A"] != "the-second" || got != job.Placeholder("A")+" "+job.Placeholder("A") {
		t.Errorf("it sends %q, and passes on %q", current["A"], got)
	}
}
