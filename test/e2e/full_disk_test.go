//go:build linux && integration

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCancelWorksOnAFullDisk(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	check(t, os.Mkdir(string(r.home), 0o700))
	check(t, unix.Mount("tmpfs", string(r.home), "tmpfs", 0, "mode=700,size=8M"))
	t.Cleanup(func() { check(t, unix.Unmount(string(r.home), unix.MNT_DETACH)) })
	r.init(`min_free = "0"`)
	r.serve()
	r.join("laptop").start()
	n := aeon()
	run := r.sh("echo kept >f; echo up; while echo more; do sleep 0.05; done & sleep " + n).shows("up")
	started := r.show("last").ID
	queued := r.sh("echo ran", "--detach").line()
	filler := filepath.Join(string(r.home), "filler")
	if os.WriteFile(filler, make([]byte, 8<<20), 0o600) == nil {
		t.Fatal("the disk is not full")
	}

	for _, id := range []string{queued, started} {
		r.playpen("cancel", id).exits(0).shows("cannot record that yet")
	}
	eventually(t, "the job has stopped", func() bool { return !running(n) })
	check(t, os.Remove(filler))
	if run.exits(130); r.read("playpen-out/last/f") != "kept\n" {
		t.Error("the output is not whole")
	}
	eventually(t, "the queued run is cancelled", func() bool { return r.show(queued).State == "cancelled" })
	if machine := r.show(queued).Machine; machine != "" {
		t.Errorf("it started on %s", machine)
	}
}
