//go:build linux && integration

package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLiveWorkspaceKeepsItsPackagesThroughRemovalAndGC(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop").start()
	r.addWheels("--platform", foreign, r.wheel("app", "1.0")).exits(0)
	r.addBusybox("box", "echo first")
	r.playpen("start", "--container", "box", "w").exits(0)
	const look, seen = "python3; cd /playpen/wheels/site-packages; ls -d app-*", "first\napp-1.0.dist-info\n"
	r.wantTold(false, look, seen)

	r.addWheels("--platform", foreign, r.wheel("app", "2.0")).exits(0)
	r.playpen("wheels", "remove", "default").exits(0).says("keep it until they are stopped")
	r.playpen("containers", "remove", "box").exits(0)
	r.addBusybox("box", "echo second")
	r.gc("--older-than", "0")
	serve.stop()
	m.runner.stop()
	r.playpen("keys", "rotate").exits(0)
	r.gc()
	for _, kind := range []string{"packages", "cache"} {
		check(t, os.Rename(filepath.Join(string(m.home), kind), r.path("lost "+kind)))
	}
	r.serve()
	m.start()
	r.wantTold(true, look, seen)

	r.playpen("stop", "w").exits(0)
	python := r.blobOf("#!/bin/sh\necho first")
	if r.gc("--dry-run"); !r.exists(python) {
		t.Fatal("a dry run has removed the container")
	}
	if r.gc(); r.exists(python) || r.gc().Content.Count > 0 {
		t.Error("the container stays after the workspace was stopped")
	}
}
