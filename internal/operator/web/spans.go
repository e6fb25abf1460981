package web

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"playpen/internal/protocol/text"
)

// A span is a piece of text with the classes of the style sheet that it is shown in. Both go through a template.
type span struct{ Class, Text string }

// visible returns s as valid text in which nothing hides or reorders anything else.
func visible(s string) string {
	var b strings.Builder
	for _, r := range strings.ToValidUTF8(strings.ReplaceAll(s, "\r\n", "\n"), "\uFFFD") {
		if r != '\n' && r != '\t' && text.Active(r) {
			b.WriteString(text.Line(string(r)))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

var patterns = sync.OnceValue(func() (p struct{ escape, overwritten, script, curly *regexp.Regexp }) {
	// The first group has the numbers of a sequence that sets colours. All other sequences are dropped.
	p.escape = regexp.MustCompile(`\x1b(?:\[([0-9;]*)m|` +
		`\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[=>78])`)
	// A progress bar draws itself again after a carriage return.
	p.overwritten = regexp.MustCompile(`[^\n]*\r([^\r\n])`)
	const (
		strings = `("""(?s:.*?)(?:"""|$)|'''(?s:.*?)(?:'''|$)|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')`
		words   = `\b(and|as|assert|async|await|break|case|catch|class|const|continue|def|del|do|done|` +
			`elif|else|esac|except|` +
			`export|False|false|fi|finally|for|from|func|function|if|import|in|is|lambda|let|new|None|not|null|or|pass|` +
			`raise|return|then|throw|True|true|try|var|while|with|yield)\b|\b(\d[\d_.]*)\b`
	)
	p.script = regexp.MustCompile(`((?:^|\s)#.*)|` + strings + `|` + words)
	p.curly = regexp.MustCompile(`(//.*|/\*(?s:.*?)\*/)|` + strings + `|` + words)
	return p
})

// highlight marks the comments, strings, keywords and numbers in the code of that program.
func highlight(code, program string) (spans []span) {
	code = visible(code)
	pattern := patterns().script
	if strings.HasPrefix(program, "node") || program == "go" || program == "java" || program == "deno" {
		pattern = patterns().curly
	}
	at := 0
	for _, match := range pattern.FindAllStringSubmatchIndex(code, -1) {
		spans = append(spans, span{"", code[at:match[0]]})
		for group, class := range []string{"comment", "string", "keyword", "number"} {
			if match[2+2*group] >= 0 {
				spans = append(spans, span{class, code[match[0]:match[1]]})
			}
		}
		at = match[1]
	}
	return append(spans, span{"", code[at:]})
}

// colour splits a log at the sequences by which a terminal is told its colours.
func colour(log string) (spans []span) {
	log = patterns().overwritten.ReplaceAllString(log, "$1")
	var now style
	add := func(part string) {
		if part = visible(strings.ReplaceAll(part, "\r", "")); part != "" {
			spans = append(spans, span{now.classes(), part})
		}
	}
	at := 0
	for _, match := range patterns().escape.FindAllStringSubmatchIndex(log, -1) {
		add(log[at:match[0]])
		if match[2] >= 0 {
			now.apply(strings.Split(log[match[2]:match[3]], ";"))
		}
		at = match[1]
	}
	add(log[at:])
	return spans
}

// A style has only what cannot hide text: no background, and no colour that the style sheet has not chosen.
type style struct {
	bold bool
	// colour is 1 to 6 for red, green, yellow, blue, magenta and cyan. Black and white are 0, the page's own.
	colour int
}

func (s style) classes() (classes string) {
	if s.colour != 0 {
		classes = fmt.Sprint("c", s.colour)
	}
	if s.bold {
		classes = strings.TrimSpace(classes + " bold")
	}
	return classes
}

func (s *style) apply(parameters []string) {
	next := func() (n int) {
		if len(parameters) > 0 {
			n, _ = strconv.Atoi(parameters[0])
			parameters = parameters[1:]
		}
		return n
	}
	for len(parameters) > 0 {
		switch code := next(); {
		case code == 0:
			*s = style{}
		case code == 1 || code == 22:
			s.bold = code == 1
		case code == 39:
			s.colour = 0
		case code >= 30 && code <= 37 || code >= 90 && code <= 97:
			s.colour = code % 10 % 7
		case code == 38:
			s.colour = nearestColour(next)
		case code == 48:
			nearestColour(next)
		}
	}
}

// nearestColour reads a colour that is one of 256, or has its three parts, and returns the nearest of a style's.
func nearestColour(next func() int) (colour int) {
	var parts [3]int
	if next() == 2 {
		parts = [3]int{next(), next(), next()}
	} else if n := next(); n < 16 {
		return n % 8 % 7
	} else if n -= 16; n < 216 {
		parts = [3]int{n / 36, n / 6 % 6, n % 6}
	}
	for i, part := range parts {
		if 2*part > max(parts[0], parts[1], parts[2]) {
			colour |= 1 << i
		}
	}
	return colour % 7
}
