//go:build linux

package e2e

import (
	"path/filepath"
	"testing"
)

func TestKeyboardRunIsRecordedAsTheMachinesLast(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	r.playpen("publish", r.write("s.sh", "#!/bin/sh\ntrue")).exits(0)
	r.start("env", "PLAYPEN_RUNNER_HOME="+string(m.home), filepath.Join(bin, "playpen-runner"), "run", "s.sh").exits(0)
	if got, want := r.read(filepath.Join(string(m.home), "last-run")), r.show("last").ID; got != want {
		t.Errorf("the machine recorded %q, and not %q", got, want)
	}
}
