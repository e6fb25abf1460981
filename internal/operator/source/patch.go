package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"playpen/internal/protocol/text"
	"playpen/storage"
	"playpen/storage/tree"
)

const (
	// maxTextSize is the largest file whose lines are compared and merged. A larger one counts as binary.
	maxTextSize = 16 << 20
	// maxDiffSize is the most that is returned as one text.
	maxDiffSize = 32 << 20
)

// Write writes the diff in git's format. It is always UTF-8 with nothing that a terminal acts on. So lines that
// hold such characters are shown as a comment with escapes, and the change itself goes as a binary patch.
// With onlyToRead, binary patches are left out.
func (d Diff) Write(ctx context.Context, w io.Writer, onlyToRead bool) error {
	for _, c := range d.Changes {
		parts := []tree.Change{c}
		if c.Old.Exists() && c.New.Exists() && c.Old.IsFile() != c.New.IsFile() {
			parts = []tree.Change{{Path: c.Path, Old: c.Old}, {Path: c.Path, New: c.New}}
		}
		for _, part := range parts {
			if err := d.writeChange(ctx, w, part, onlyToRead); err != nil {
				return err
			}
		}
	}
	return nil
}

// Text returns what Write writes, unless that is very long.
func (d Diff) Text(ctx context.Context, onlyToRead bool) (string, error) {
	var whole cappedText
	err := d.Write(ctx, &whole, onlyToRead)
	return whole.text.String(), err
}

type cappedText struct{ text strings.Builder }

func (c *cappedText) Write(p []byte) (int, error) {
	if c.text.Len()+len(p) > maxDiffSize {
		return 0, errors.New("the diff is over " + text.Size(maxDiffSize) + "; write it to a file with `playpen diff`")
	}
	return c.text.Write(p)
}

func (d Diff) writeChange(ctx context.Context, w io.Writer, c tree.Change, onlyToRead bool) error {
	hunks, isBinary, err := d.hunks(ctx, c)
	if err != nil {
		return err
	}
	from, to := label("a/", c.Old), label("b/", c.New)
	shown := header(c)
	switch {
	case isBinary:
	case hunks == "":
	case isPlain(hunks):
		shown += "--- " + from + tabAfter(from) + "\n+++ " + to + tabAfter(to) + "\n" + hunks
	default:
		shown, isBinary = asComment(c.Path, hunks)+shown, true
	}
	if isBinary && onlyToRead {
		shown += "Binary files " + from + " and " + to + " differ\n"
	}
	if _, err := io.WriteString(w, shown); err != nil || !isBinary || onlyToRead {
		return err
	}
	return d.writeBinary(ctx, w, c)
}

// hunks returns the changed lines of a file, with those around them.
func (d Diff) hunks(ctx context.Context, c tree.Change) (_ string, isBinary bool, _ error) {
	switch {
	case c.Old.Content == c.New.Content && c.Old.Target == c.New.Target:
		return "", false, nil
	case max(c.Old.Content.Size, c.New.Content.Size) > maxTextSize:
		return "", true, nil
	}
	before, oldErr := d.read(ctx, c.Old)
	after, newErr := d.read(ctx, c.New)
	if err := errors.Join(oldErr, newErr); err != nil {
		return "", false, err
	}
	// A text that is made to look binary still has its lines shown.
	if looksBinary(after) && (looksBinary(before) || !c.Old.Exists()) || looksBinary(before) && !c.New.Exists() {
		return "", true, nil
	}
	return compareLines(before, after), false, nil
}

// read returns a file's content, or a link's target.
func (d Diff) read(ctx context.Context, e tree.Entry) ([]byte, error) {
	if !e.IsFile() {
		return []byte(e.Target), nil
	}
	data, err := storage.ReadAll(ctx, d.content, e.Content, maxTextSize)
	if err != nil {
		return nil, fmt.Errorf("the share's copy of %s: %w", e.Path, err)
	}
	return data, nil
}

// looksBinary reports whether more than a few of the bytes are no text. One NUL in a script does not hide its lines.
func looksBinary(data []byte) bool {
	odd := 0
	for _, b := range data {
		if b < ' ' && !strings.ContainsRune("\t\n\v\f\r\b\x1b", rune(b)) {
			odd++
		}
	}
	return odd*20 > len(data) && (bytes.IndexByte(data, 0) >= 0 || !utf8.Valid(data))
}

// isPlain reports whether a terminal would show all of the text, and do nothing else.
func isPlain(s string) bool {
	isActive := func(r rune) bool { return text.Active(r) && r != '\n' && r != '\t' }
	return utf8.ValidString(s) && !strings.ContainsFunc(strings.ReplaceAll(s, "\r\n", "\n"), isActive)
}

// asComment returns hunks with escapes, in lines that git passes over.
func asComment(name, hunks string) string {
	var b strings.Builder
	b.WriteString("# " + quote(name) + " has control characters or is not UTF-8. With escapes, its change is:\n")
	for line := range strings.Lines(hunks) {
		b.WriteString("# " + text.Line(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return b.String()
}

func header(c tree.Change) string {
	modes := map[tree.Kind]string{tree.File: "100644", tree.Executable: "100755", tree.Link: "120000"}
	lines := "diff --git " + quote("a/"+c.Path) + " " + quote("b/"+c.Path) + "\n"
	switch {
	case !c.Old.Exists():
		lines += "new file mode " + modes[c.New.Kind] + "\n"
	case !c.New.Exists():
		lines += "deleted file mode " + modes[c.Old.Kind] + "\n"
	case c.Old.Kind != c.New.Kind:
		lines += "old mode " + modes[c.Old.Kind] + "\nnew mode " + modes[c.New.Kind] + "\n"
	}
	return lines
}

func label(prefix string, e tree.Entry) string {
	if !e.Exists() {
		return "/dev/null"
	}
	return quote(prefix + e.Path)
}

// tabAfter marks the end of a name that has spaces, as git and patch expect.
func tabAfter(label string) string {
	if strings.Contains(label, " ") {
		return "\t"
	}
	return ""
}

// quote spells a name as git does. Letters stay as they are, and whatever cannot be seen becomes octal.
func quote(name string) string {
	var b strings.Builder
	for _, r := range name {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			for _, c := range []byte(string(r)) {
				fmt.Fprintf(&b, `\%03o`, c)
			}
		}
	}
	if b.String() == name && !strings.HasSuffix(name, " ") {
		return name
	}
	return `"` + b.String() + `"`
}
