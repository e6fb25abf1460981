package agent

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// An Edit replaces text in a file. Unless All is set, Old must occur exactly once.
//
// The model reads every line end as LF. So an LF in Old matches any line end, and one in New becomes the file's own.
// If Old holds a CR, the model knows the file's bytes, and both are taken as they are.
type Edit struct {
	Old, New string
	All      bool
}

func (e Edit) apply(content string) (edited string, places int, _ error) {
	isExact := strings.Contains(e.Old, "\r")
	shown := content
	if !isExact {
		shown = withLF(content)
	}
	places = strings.Count(shown, e.Old)
	switch {
	case e.Old == "":
		return "", 0, errors.New("old_text is empty; give the text to replace, or write the whole file")
	case places == 0:
		return "", 0, errors.New("old_text is not in the file; read it again, and copy the text with its spaces")
	case places > 1 && !e.All:
		return "", 0, fmt.Errorf("old_text is in %d places; add the lines around one, or set replace_all", places)
	case len(shown)+places*(len(e.New)-len(e.Old)) > job.MaxReadSize:
		return "", 0, fmt.Errorf("the file would be over the limit of %s; edit it with code", text.Size(job.MaxReadSize))
	case isExact:
		return strings.ReplaceAll(content, e.Old, e.New), places, nil
	}
	return e.replaceAsShown(content, shown), places, nil
}

// replaceAsShown replaces each part of content that is Old in shown.
func (e Edit) replaceAsShown(content, shown string) string {
	first, _ := nextLineEnd(content)
	var edited strings.Builder
	var before, old string
	for {
		at := strings.Index(shown, e.Old)
		if at < 0 {
			return edited.String() + content
		}
		before, content = cutShown(content, at)
		old, content = cutShown(content, len(e.Old))
		shown = shown[at+len(e.Old):]
		edited.WriteString(before)
		edited.WriteString(withLineEndsOf(old, e.New, cmp.Or(first, "\n")))
	}
}

// withLF returns s with an LF for each line end.
func withLF(s string) string { return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(s) }

// cutShown cuts s after n bytes, of which a CRLF counts as one.
func cutShown(s string, n int) (before, after string) {
	after = s
	for range n {
		if strings.HasPrefix(after, "\r\n") {
			after = after[1:]
		}
		after = after[1:]
	}
	return s[:len(s)-len(after)], after
}

// nextLineEnd returns the first line end in s, and what follows it. Both are empty if there is none.
func nextLineEnd(s string) (end, rest string) {
	at := strings.IndexAny(s, "\r\n")
	if at < 0 {
		return "", ""
	}
	return cutShown(s[at:], 1)
}

// withLineEndsOf gives the lines of s the ends that old has, in order.
// Further lines get the last of those, or end if old has none.
func withLineEndsOf(old, s, end string) string {
	var result strings.Builder
	for line := range strings.Lines(s) {
		var next string
		next, old = nextLineEnd(old)
		end = cmp.Or(next, end)
		if words, hasLF := strings.CutSuffix(line, "\n"); hasLF && !strings.HasSuffix(words, "\r") {
			line = words + end
		}
		result.WriteString(line)
	}
	return result.String()
}
