package console

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"playpen/internal/protocol/text"
)

func onScreen(in string, step int) (shown string, _ *screenFilter) {
	f := newScreenFilter()
	for ; len(in) > 0; in = in[min(step, len(in)):] {
		shown += string(f.filter([]byte(in[:min(step, len(in))])))
	}
	return shown, f
}

var drawing = []string{
	"é\t😀\b\r\n", "\x1b[1;38;2;1;2;3m", "\x1b[4:3m", "\x1b[m", "\x1b[H", "\x1b[12;40H", "\x1b[3A", "\x1b[2J", "\x1b[K",
	"\x1b[2;20r", "\x1b[2S", "\x1bM", "\x1b[3L", "\x1b7", "\x1b8", "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25l",
	"\x1b[?1000h", "\x1b[?1006h", "\x1b[?2004h", "\x1b=", "\x1b(0", "\x1b[5 q", "\x1b[6n", "\x1b[4h",
}

var reachingOut = []string{
	"\x1b]52;c;cm0gLXJm\a", "\x1b]52;c;?\x1b\\", "\x1b]0;títle\a", "\x1b]2;title\u009c", "\x1bktitle\x1b\\",
	"\x1b]8;;file:///etc\x1b\\", "\x1b]4;1;#000\a", "\x1b]1337;File=:AA\a", "\x1bP$q\"p\x1b\\", "\x1bP1000p\x1b\\",
	"\x1b_Ga=T,t=f;AA\x1b\\", "\x1b^private\x1b\\", "\x1bXstring\x1b\\", "\x1b[21t", "\x1b[8;1;1t", "\x1b[3J", "\x1b[5i",
	"\x1b[?3h", "\x1b[?1042h", "\x1b[>4;2m", "\x1b[>1u", "\x1b[>q", "\x1b[12l", "\x1b[?1$p", "\x1b[99999999b", "\x1bc",
	"\x1bZ", "\x1b%@", "\x1b G", "\x05", "\a", "\u009b", "\u009d", "\u0090", "\u009f", "\u202e",
	"\x1b[" + strings.Repeat("1;", maxCommand) + "m", "\x1b]0;" + strings.Repeat("long", 1000) + "\a",
}

func TestScreenGetsDrawingAndNothingThatReachesOut(t *testing.T) {
	cases := map[string]string{
		"\x1b[?1049;3;1006h":         "\x1b[?1049h\x1b[?1006h",
		"\x9b21t\x9d":                "\uFFFD21t\uFFFD",
		"\x1b]0;never closed\nshown": "\nshown",
		"\x1b]0;title\x1b[31mred":    "\x1b[31mred",
		"\x1b\x1b[3J]0;title\a":      "]0;title",
		"\x1b[2\x001t":               "1t",
		"end\x1b[":                   "end",
	}
	for _, sequence := range drawing {
		cases[sequence] = sequence
	}
	for _, sequence := range reachingOut {
		cases["a"+sequence+"b"] = "ab"
	}
	for in, want := range cases {
		for _, step := range []int{1, 2, 10000} {
			if got, _ := onScreen(in, step); got != want {
				t.Errorf("%.60q in steps of %d: %.60q, want %q", in, step, got, want)
			}
		}
	}
}

// The input is pieces of sequences, so that dropping one could join two others into something new.
func TestNothingElseReachesAScreenHoweverItIsSplit(t *testing.T) {
	harmless := regexp.MustCompile("[\b\t\n\v\f\r\x0e\x0f]|\x1b([78DEM=>]|[()][0B])|" +
		"\x1b\\[([0-9:;]*[@A-IL-MPSTXZ`abdefmrsu]|[012]?[JK]|[56]n|0?c|4[hl]|[0-6]? q|" +
		`\?([1579]|12|25|47|100[02346]|1015|104[79]|2004|2026)[hl])`)
	piece := rapid.Custom(func(t *rapid.T) string {
		whole := rapid.OneOf(rapid.SampledFrom(drawing), rapid.SampledFrom(reachingOut)).Draw(t, "whole")
		cut := rapid.IntRange(0, len(whole)).Draw(t, "cut")
		return rapid.SampledFrom([]string{whole, whole[:cut], whole[cut:], string([]byte{byte(cut)})}).Draw(t, "piece")
	})
	rapid.Check(t, func(t *rapid.T) {
		in := strings.Join(rapid.SliceOfN(piece, 20, 100).Draw(t, "pieces"), "")
		whole, _ := onScreen(in, len(in))
		f, split := newScreenFilter(), ""
		for step := rapid.IntRange(1, 9).Draw(t, "step"); len(in) > 0; in = in[min(step, len(in)):] {
			out := string(f.filter([]byte(in[:min(step, len(in))])))
			if rest := harmless.ReplaceAllString(out, ""); !utf8.ValidString(out) || strings.ContainsFunc(rest, text.Active) {
				t.Fatalf("%q got through", out)
			}
			if split += out; len(f.partial)+len(f.sequence) > utf8.UTFMax+maxCommand {
				t.Fatal("the filter holds too much")
			}
		}
		if split != whole {
			t.Fatalf("it shows %q when split, and otherwise %q", split, whole)
		}
	})
}

func TestScreenIsPutBack(t *testing.T) {
	for in, want := range map[string]string{
		"line\r\n":                   plainText + "\r",
		"\x1b[8mhalf a line\x1b]0;":  plainText + "\r\n",
		"\x1b[?1049h\x1b[?1049l":     plainText + "\r",
		"\x1b[?25;7l\x1b[?1049h":     "\x1b[?1049l\x1b[?25h\x1b[?7h" + plainText + "\r",
		"\x1b[?1003;2004h":           "\x1b[?1003l\x1b[?2004l" + plainText + "\r",
		"\x1b=\x1b[4h\x1b[3 q\x1b[r": "\x1b7\x1b[r\x1b8\x1b>\x1b[0 q\x1b[4l" + plainText + "\r",
	} {
		if _, f := onScreen(in, 1); f.restore() != want {
			_, f = onScreen(in, 1)
			t.Errorf("after %q comes %q, want %q", in, f.restore(), want)
		}
	}
}

func TestTildeAndDotLeaveOnlyAtTheStartOfALine(t *testing.T) {
	for typed, want := range map[string]string{
		"~.more": "<left>", "ls\r~.": "ls\r<left>", "a~.": "a~.", "~/bin\r": "~/bin\r", "~~.": "~.", "~\r~.": "~\r<left>",
	} {
		var watch leaveWatch
		got := ""
		for _, key := range []byte(typed) {
			keys, leave := watch.scan([]byte{key})
			if got += string(keys); leave {
				got += "<left>"
				break
			}
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", typed, got, want)
		}
	}
}
