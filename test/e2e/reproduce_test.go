//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"
)

type reproduced struct {
	ID, Original, Machine, Error string
	Identical                    bool
	Differences                  []struct{ What, Path, Change string }
}

func TestReproduceRunsTheSameBytesAndNamesWhatDiffers(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop").start("--allow-unconfined")
	first := decode[report](r.sh("cat - data >f; echo $WORD", "--json", "--env", "WORD=w", "--file",
		r.write("data", "data"), "--stdin", r.write("in", "in")).exits(0))
	r.write("data", "changed since")
	if got := decode[reproduced](r.playpen("reproduce", "last", "--json").exits(0)); !got.Identical ||
		got.Original != first.ID || got.ID == first.ID || r.show(got.ID).Stdout != "w\n" {
		t.Errorf("%+v", got)
	}
	r.playpen("verify", "last").exits(0)
	r.playpen("reproduce", first.ID, "--local").exits(0).shows("on local is identical")
	r.playpen("reproduce", "last").exits(0).shows("on local is identical")

	r.sh(fmt.Sprintf("echo same >same; n=$(cat '%s'); echo $n | tee changed only-$n; exit $n", r.path(r.write("n", "0"))),
		"--unconfined").exits(0)
	id := r.show("last").ID
	r.write("n", "3")
	got := decode[reproduced](r.playpen("reproduce", id, "--json").exits(1).says("no sandbox"))
	want := "[{outcome  changed} {stdout  changed} {output changed changed} {output only-0 missing} {output only-3 added}]"
	if got.Identical || fmt.Sprint(got.Differences) != want {
		t.Errorf("%+v", got)
	}
	r.playpen("reproduce", id).exits(1).shows("succeeded (0), now failed (3)").shows("output only-3")
	r.playpen("reproduce", id, "--local").exits(2).says("nothing runs unconfined on this computer")
	r.start("playpen-reimage", "setup", "--new-baseline", "laptop").exits(0)

	r.sh("echo 1 >>log", "--workspace", "w").exits(0)
	r.sh("echo 2 >>log", "--workspace", "w").exits(0)
	r.playpen("reproduce", "last").exits(1).says("workspace w").shows("output log")
	r.sh("cat log", "--workspace", "w").prints("1\n2\n")

	r.playpen("publish", r.write("say.sh", "#!/bin/sh\necho $1")).exits(0)
	published := decode[report](r.playpen("run", "--json", "--published", "say.sh", "signed").exits(0)).ID
	m.do("run", "say.sh", "typed").exits(0)
	r.playpen("unpublish", "say.sh").exits(0)
	r.gc()
	r.playpen("reproduce", "last").exits(2).says("typed", "--sign-args")
	r.playpen("reproduce", "last", "--sign-args").exits(0)
	r.playpen("reproduce", published).exits(0)

	m.runner.stop()
	r.playpen("reproduce", first.ID, "--wait", "0.1").exits(2).says("was refused")
	r.playpen("reproduce", "last").exits(2).says("nothing to compare")
	r.playpen("reproduce", r.sh("true", "--detach").line()).exits(2).says("still queued")
	check(t, os.Remove(r.blobOf("data")))
	if got := decode[reproduced](r.playpen("reproduce", first.ID, "--json").exits(2).
		says("missing or damaged")); got.Identical || got.ID != "" || got.Error == "" {
		t.Errorf("%+v", got)
	}
}
