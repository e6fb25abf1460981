package text

import "testing"

func TestNearest(t *testing.T) {
	known := []string{"run", "runs", "get", "machines", "workspaces", "lost_after"}
	for typed, want := range map[string]string{
		"rnu": "run", "RUN": "run", "runss": "runs", "mashine": "machines", "work": "workspaces", "lost-after": "lost_after",
		"": "", "x": "", "ls": "", "deploy": "",
	} {
		if got := Nearest(typed, known); got != want {
			t.Errorf("%q: %q, want %q", typed, got, want)
		}
	}
}
