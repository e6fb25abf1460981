package console

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"playpen/internal/protocol/text"
)

func filtered(in string, step int) string {
	var out strings.Builder
	f := &filter{w: &out}
	for ; len(in) > 0; in = in[min(step, len(in)):] {
		_, _ = f.Write([]byte(in[:min(step, len(in))]))
	}
	f.Close()
	return out.String()
}

func TestTerminalGetsTextAndColours(t *testing.T) {
	for in, want := range map[string]string{
		"é\t😀 50%\r99%\n":                   "é\t😀 50%\r99%\n",
		"\x1b[1;38;5;208mhot":               "\x1b[1;38;5;208mhot\x1b[0m",
		"a\x1b[2J\x1b[?1049h\x1b[6n\x1bcb":  "ab",
		"a\x1b[8mb\x1b[31;05mc":             "abc",
		"a\x1b[>4;2mb":                      "ab",
		"a\x1b]52;c;cm0gLXJm\ab":            "ab",
		"a\x1bP$q\"p\x1b\\b\x1b(0c":         "abc",
		"a\a\b\x0e\x7f\u009b2J\u202eb":      "a2Jb",
		"\x9b\xff":                          "\uFFFD\uFFFD",
		"\x1b]0;never closed\nstill here\n": "\nstill here\n",
		"end\x1b[":                          `end\x1b[`,
	} {
		for _, step := range []int{1, 2, 1000} {
			if got := filtered(in, step); got != want {
				t.Errorf("%q in steps of %d: %q, want %q", in, step, got, want)
			}
		}
	}
}

func TestNothingElseReachesATerminal(t *testing.T) {
	harmless := regexp.MustCompile("\x1b\\[[0-9:;]*m|[\n\r\t]")
	random := rand.New(rand.NewPCG(5, 6))
	for range 20000 {
		in := make([]byte, 12)
		for i := range in {
			in[i] = "\x1b\x1b\x1b[[]P\\m1;?\a\n\xc2\x9b"[random.IntN(16)]
		}
		if rest := harmless.ReplaceAllString(filtered(string(in), 1+random.IntN(4)), ""); !utf8.ValidString(rest) ||
			strings.ContainsFunc(rest, text.Active) {
			t.Fatalf("%q let %q through", in, rest)
		}
	}
}
