package console

import (
	"io"
	"strings"
	"unicode/utf8"

	"playpen/internal/protocol/text"
)

// JobOutput returns a writer for a job's output. A pipe or a file gets the exact
// bytes; a terminal gets text with only colour codes left in, or under NO_COLOR none.
// Close it at the end.
func JobOutput(w io.Writer) io.WriteCloser {
	if IsTerminal(w) {
		return &filter{w: w, plain: !colourful(w)}
	}
	return exact{w}
}

type exact struct{ io.Writer }

func (exact) Close() error { return nil }

const (
	escape = 0x1b
	// maxSequence is how much an unfinished sequence may hide before it is shown as text.
	maxSequence = 512
)

// filter never passes an escape that it has not read whole, so a sequence split
// across writes, or between stdout and stderr, cannot get through.
type filter struct {
	w        io.Writer
	held     []byte // The start of a character or of a sequence.
	plain    bool
	coloured bool
}

func (f *filter) Write(p []byte) (int, error) {
	in := append(f.held, p...)
	out := make([]byte, 0, len(in))
	for utf8.FullRune(in) {
		r, n := utf8.DecodeRune(in)
		if r == escape {
			var colour bool
			n, colour = sequence(in)
			if n == 0 {
				break
			}
			if colour && !f.plain {
				out, f.coloured = append(out, in[:n]...), true
			}
		} else if r == '\n' || r == '\t' || r == '\r' || !text.Active(r) {
			out = utf8.AppendRune(out, r)
		}
		in = in[n:]
	}
	f.held = append(f.held[:0], in...)
	_, err := f.w.Write(out)
	return len(p), err
}

// Close ends any colour that the job left on.
func (f *filter) Close() error {
	rest := text.Line(string(f.held))
	if f.coloured {
		rest += "\x1b[0m"
	}
	_, err := io.WriteString(f.w, rest)
	return err
}

// sequence returns the length of the escape sequence that b starts with, or 0 if
// more is needed to tell, and whether it only sets colours.
func sequence(b []byte) (n int, colour bool) {
	if len(b) < 2 {
		return 0, false
	}
	kind := b[1]
	if kind < ' ' || kind > '~' {
		return 1, false
	}
	if strings.IndexByte("[]P_^X(", kind) < 0 { // Sequences of any other kind are two bytes long.
		return 2, false
	}
	colour = true
	for i := 2; i < maxSequence; i++ {
		switch {
		case i == len(b):
			return 0, false
		case b[i] == '\n':
			return i, false
		case kind == '(': // Picks a character set.
			return i + 1, false
		case kind != '[': // A string, which ends with BEL or with ESC \.
			if b[i] == '\a' || b[i] == '\\' && b[i-1] == escape {
				return i + 1, false
			}
		case b[i] >= '@' || b[i] < ' ':
			return i + 1, colour && b[i] == 'm' && !hides(string(b[2:i]))
		case b[i] < '0' || b[i] > ';':
			colour = false
		}
	}
	return 1, false
}

// hides reports whether the parameters of a colour code also conceal text or make it blink.
func hides(parameters string) bool {
	codes := strings.Split(parameters, ";")
	for i := 0; i < len(codes); i++ {
		first, _, extended := strings.Cut(codes[i], ":")
		switch strings.TrimLeft(first, "0") {
		case "5", "6", "8":
			return true
		case "38", "48", "58": // Followed by 5 and an index, or by 2 and three channels.
			if !extended && i+1 < len(codes) {
				i += map[string]int{"5": 2, "2": 4}[codes[i+1]]
			}
		}
	}
	return false
}
