//go:build linux

package sandbox

import (
	"strings"
	"testing"
)

func TestKilledNoticeIsOneShortLineOfText(t *testing.T) {
	names := append(strings.Split("abcdefghijklmnopqrstuvwxyz", ""), "\x1b[2J\n")
	notice := killedNotice(names)
	short := strings.Contains(notice, "27 processes") && strings.Contains(notice, "i, and others")
	if !short || strings.ContainsAny(notice, "\x1b\n") {
		t.Errorf("%q", notice)
	}
}
