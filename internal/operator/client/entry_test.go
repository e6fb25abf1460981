package client

import (
	"strings"
	"testing"

	"playpen/internal/protocol/text"
)

func TestCommandFor(t *testing.T) {
	for c, want := range map[[3]string]string{
		{"a.py", "", ""}:                                   "python3 a.py",
		{"A.PY", "", ""}:                                   "python3 A.PY",
		{"a.sh", "", ""}:                                   "bash a.sh",
		{"-c.py", "", ""}:                                  "python3 ./-c.py",
		{"a.py", "#! /bin/sh -e\n", ""}:                    "/bin/sh -e a.py",
		{"a", "#!/usr/bin/env python3 -u", ""}:             "python3 -u a",
		{"a", "#!/usr/bin/env -S awk -v 'a=b c' -f\n", ""}: `env -S 'awk -v '\''a=b c'\'' -f' a`,
		{"a.sh", "#!/bin/sh", "Python"}:                    "python3 a.sh",
		{"a", "", "python3.12"}:                            "python3.12 a",
		{"tool", "\x7fELF", ""}:                            "./tool",
	} {
		if got, err := commandFor(c[0], []byte(c[1]), c[2]); text.Command(got) != want {
			t.Errorf("%q: %q, %v", c, got, err)
		}
	}
}

func TestExcerptKeepsBothEnds(t *testing.T) {
	for _, size := range []int{10, excerptSize, excerptSize + 1, 5 * excerptSize} {
		var e Excerpt
		log := "<" + strings.Repeat(".", size-2) + ">"
		for rest := log; len(rest) > 0; rest = rest[min(len(rest), 70_000):] {
			_, _ = e.Write([]byte(rest[:min(len(rest), 70_000)]))
		}
		got := e.String()
		whole, hasEnds := got == log, got[0] == '<' && got[len(got)-1] == '>'
		if len(got) > excerptSize || !hasEnds || whole != (size <= excerptSize) || e.cut() == whole {
			t.Errorf("%d bytes became %d", size, len(got))
		}
	}
}
