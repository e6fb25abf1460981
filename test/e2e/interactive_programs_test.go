//go:build linux && integration

package e2e

import (
	"regexp"
	"testing"
)

func TestFullScreenProgramsWorkInAShell(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.playpen("start", "--local", "--allow", "allowed.invalid", "desk").exits(0)
	defer func() { r.playpen("stop", "desk").exits(0) }()
	s := r.atPrompt("desk")

	s.types("vim -u NONE -N --cmd 'set title ruler' note\r").sees("\x1b\\[\\?1049h").sees("note")
	s.types("ihello").sees("hello").types("\x03")
	s.resize(20, 90)
	s.sees("\x1b\\[20;").types(":put =&columns\r:wq\r").sees("\x1b\\[\\?1049l").does("")

	s.types("top -d 100\r").sees("load average").sees("COMMAND")
	s.resize(25, 100)
	s.sees("load average").types("\x03").sees(`[$#] $`).does("")

	// The sandbox's own proxy refuses this, and Playpen says so while the terminal is raw.
	s.types(`printf 'half a line\033[8m'; curl -s http://denied.invalid/ >/dev/null; read key` + "\r")
	s.sees("\x1b\\[0m\x1b\\(B\x0f\r\n?playpen: [^\n]*denied.invalid[^\n]*\r\n").types("\r").does("")

	shown := s.types("exit 0\r").leaves(0)
	if regexp.MustCompile("\x1b(]|\\[[0-9;]*t)").MatchString(shown) {
		t.Errorf("vim reached the title: %q", shown)
	}
	r.playpen("exec", "desk", "cat", "note").prints("hello\n90\n")
}

func TestShellWorksUnderARunnerThatIsNotRoot(t *testing.T) {
	t.Parallel()
	r := newRig(t).asUser()
	r.init()
	r.serve()
	r.join("laptop").start()
	r.playpen("start", "desk").exits(0)
	shellRig{rig: r}.jobControl()
	shellRig{rig: r}.script()
}
