package job

import (
	"strings"
	"testing"
)

func TestRulesHaveOneSpelling(t *testing.T) {
	for typed, want := range map[string]string{
		" PyPI.org. ": "pypi.org", "*.Example.com:8080": "*.example.com:8080", "localhost:11434": "127.0.0.1:11434",
		"[FD00::1]:80": "[fd00::1]:80", "fd00::1": "fd00::1", "[::ffff:10.0.0.1]:1": "10.0.0.1:1",
	} {
		if rule, err := ParseRule(typed); err != nil || rule.String() != want {
			t.Errorf("%q is %q, %v", typed, rule, err)
		}
	}
	for _, typed := range []string{
		"", "*", "*.", "a.*.com", "*example.com", "https://example.com", "example.com/x", "a b", "a:0", "a:65536", "a:",
		"10.0.0.0/8", "*.10.0.0.1", "0.0.0.0", "127.1", "0x7f000001", "fe80::1%eth0", "-a", "a\x1b", "é.com",
	} {
		if rule, err := ParseRule(typed); err == nil {
			t.Errorf("%q was taken as %q", typed, rule)
		}
	}
}

func TestMachinesWordsOnLimitsAndDenialsAreChecked(t *testing.T) {
	o := Exited(0, "")
	o.Limits = Enforcement{Kernel, Unlimited, Watched, "\x1b[2J"}
	if _, err := o.checked(); err == nil {
		t.Error("an unknown means was taken")
	}
	denials := make([]Denial, 2*MaxDenials)
	denials[0] = Denial{"a\x1b", strings.Repeat("\n", 1<<20)}
	if got := CheckedDenials(denials); len(got) != MaxDenials || got[0].Target != `a\x1b` || len(got[0].Message) > 1100 {
		t.Errorf("%d denials, the first %.50q", len(got), got[0])
	}
	if _, err := ParsePlatform("3.11.2/x86_64 --no-binary/glibc-2.36"); err == nil {
		t.Error("an option was taken for a platform")
	}
}
