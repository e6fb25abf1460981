package console

import (
	"strings"
	"testing"
)

func TestColumnsLineUp(t *testing.T) {
	rows := [][]string{
		{"NAME", "STATE", "SIZE", "COMMAND"},
		{"机器", "idle", "5 B", ""},
		{"e\u0301\n", "lost", "1.5 MiB", "python3 a-script-with-a-long-name.py"},
	}
	want := "NAME  STATE     SIZE  COMMAND\n机器  idle       5 B\ne\u0301\\n   lost   1.5 MiB  python3 a-script-…"
	if got := strings.Join(layout{header: rows[0], columns: 40}.lines(rows), "\n"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	coloured := strings.Join(layout{header: rows[0], columns: 40, colour: true}.lines(rows), "\n")
	plain := strings.NewReplacer("\x1b[0m", "", "\x1b[1m", "", "\x1b[31m", "", "\x1b[32m", "").Replace(coloured)
	if plain != want || !strings.Contains(coloured, "\x1b[31mlost") {
		t.Errorf("in colour: %q", coloured)
	}
}
