//go:build linux

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// TestTheReadmesCommands runs every block of code in the README, or finds what does.
func TestTheReadmesCommands(t *testing.T) {
	t.Parallel()
	fences, prose := splitPage(readPage(t, "README.md"))
	if len(fences) == 0 || strings.Contains(prose, "```") {
		t.Fatalf("found %d blocks, and the rest is:\n%s", len(fences), prose)
	}
	stepsOfCI := map[string]string{"make run": "make run", "make test": "tests test"}
	ci := commandsOf(readPage(t, ".ci/run"))
	for _, f := range fences {
		switch {
		case f.language == "console":
			r, _ := connected(t)
			r.write("primes.sh", readPage(t, "examples/primes.sh"))
			r.replay(f.body)
		case strings.Contains(f.body, "examples/agents/plot.py"):
			// This needs Python, so python/tests/test_first_steps.py runs it.
		default:
			for _, command := range commandsOf(f.body) {
				if !slices.Contains(ci, stepsOfCI[command]) {
					t.Errorf("nothing runs the README's `%s`", command)
				}
			}
		}
	}
}

// replay runs a transcript's commands, which must print exactly what it shows, except for the IDs of runs.
func (r *rig) replay(transcript string) {
	r.t.Helper()
	r.programs = bin + ":"
	ids := regexp.MustCompile(`\b[0-9a-f]{16}\b`)
	general := func(s string) string { return strings.TrimSpace(ids.ReplaceAllString(s, "ID")) }
	for _, s := range stepsOf(r.t, transcript) {
		if printed := r.start("sh", "-c", "exec 2>&1; "+s.command).line(); general(printed) != general(s.shown) {
			r.t.Errorf("`%s` printed\n%s\nand the README shows\n%s", s.command, printed, s.shown)
		}
	}
}
