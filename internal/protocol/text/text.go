// Package text reads what people type and save, and keeps foreign text harmless.
package text

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Normalize returns a text file as UTF-8 with no byte-order mark and LF line ends, and
// says what it changed. Data that is not text comes back as it was.
func Normalize(data []byte) (clean []byte, changes []string) {
	clean, _, err := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(clean, 0) >= 0 {
		return data, nil
	}
	if bytes.HasPrefix(data, []byte("\uFEFF")) {
		changes = append(changes, "a byte-order mark")
	} else if !bytes.Equal(clean, data) {
		changes = append(changes, "UTF-16 encoding")
	}
	switch {
	case bytes.Contains(clean, []byte("\r\n")):
		clean = bytes.ReplaceAll(clean, []byte("\r\n"), []byte("\n"))
		changes = append(changes, "CRLF line ends")
	case bytes.Contains(clean, []byte("\r")) && !bytes.Contains(clean, []byte("\n")):
		clean = bytes.ReplaceAll(clean, []byte("\r"), []byte("\n"))
		changes = append(changes, "CR line ends")
	}
	return clean, changes
}

// Active reports whether r does something on a terminal other than show itself.
func Active(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Line returns s as one line that is safe to print, with all else written as escapes.
func Line(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if Active(r) || r == utf8.RuneError && n == 1 {
			quoted := strconv.QuoteToASCII(s[:n])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:n])
		}
		s = s[n:]
	}
	return b.String()
}

// Clip is Line, cut to about limit bytes.
func Clip(s string, limit int) string {
	s = Line(s)
	if len(s) > limit {
		return strings.ToValidUTF8(s[:limit], "") + "…"
	}
	return s
}

// Count returns "1 file" or "2 files".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Quote returns s as one word for a POSIX shell.
func Quote(s string) string {
	plain := func(r rune) bool {
		return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-./:=@,+", r)
	}
	if s != "" && strings.TrimFunc(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Command returns words as a line for a POSIX shell.
func Command(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return strings.Join(quoted, " ")
}
