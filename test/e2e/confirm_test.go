//go:build linux

package e2e

import (
	"io"
	"strings"
	"testing"
)

// answering runs a program on a terminal where a person types this, and returns all that the terminal showed.
func (r *rig) answering(typed string, status int, program string, args ...string) string {
	r.t.Helper()
	master, terminal := newTerminal(r.t)
	cmd := r.command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	p := start(r.t, cmd)
	terminal.Close()
	must(io.WriteString(master, typed))(r.t)
	p.exits(status)
	shown, _ := io.ReadAll(master) // It ends in an error, since the other side is closed.
	return string(shown)
}

func wantShown(t *testing.T, shown string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(shown, text) {
			t.Errorf("the terminal shows %q, without %q", shown, text)
		}
	}
}

const endOfInput = "\x04"

func TestRevokeAsksOnATerminal(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.sh("echo started; sleep 600", "--workspace", "chat").shows("started")
	id := r.show("last").ID
	for _, typed := range []string{"n\n", "\n", endOfInput} {
		shown := r.answering(typed, 1, "playpen", "revoke", "LAPTOP")
		wantShown(t, shown, "1 key", "the run "+id, "the workspace chat", "[y/N]", "nothing was revoked")
	}
	if r.stateOf("laptop") == "" {
		t.Fatal("it was revoked without a yes")
	}
	wantShown(t, r.answering("y\n", 0, "playpen", "revoke", "laptop"), "laptop is revoked")
	wantShown(t, r.answering("", 1, "playpen", "revoke", "laptop"), "there is no machine")

	r.playpen("invite", "--token", "guest").exits(0)
	wantShown(t, r.answering("n\n", 1, "playpen", "revoke", "guest"), "its invitation")
	wantShown(t, r.answering("", 0, "playpen", "revoke", "--yes", "guest"), "guest is revoked")
}

func TestRemovingAnImageAsksOnATerminal(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	capture := func(content string) string {
		p := r.start("playpen-reimage", "capture", "--json", "clean", r.write("disk", content))
		return decode[struct{ Pinned string }](p.exits(0)).Pinned
	}
	first, second := capture("one"), capture("two")
	wantShown(t, r.answering("n\n", 1, "playpen-reimage", "remove", "clean"), first, second, "nothing was removed")
	r.start("playpen-reimage", "verify", "clean", "disk").exits(0)
	wantShown(t, r.answering("yes\n", 0, "playpen-reimage", "remove", "clean"), "removed clean")
	wantShown(t, r.answering("", 1, "playpen-reimage", "remove", "clean"), "there is no image clean")
	capture("three")
	wantShown(t, r.answering("", 0, "playpen-reimage", "remove", "clean", "--yes"), "removed clean")
}
