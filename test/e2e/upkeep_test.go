//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestDoctorFindsADamagedImage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	chunk := r.home.Share().Blobs().Path(r.chunkOf(r.captureImage("clean", r.noisyDisk("disk", 1<<20))).Digest)
	r.doctor(0, "--deep").finds("ok", "share", "match their digests")
	content := r.read(chunk)
	check(t, os.Remove(chunk))
	r.doctor(1).finds("fault", "share", "images/clean is damaged", "capture or rebuild it")
	r.write(chunk, strings.Repeat("x", len(content)))
	r.doctor(0).finds("ok", "share", "--deep")
	r.doctor(1, "--deep").finds("fault", "share", "images/clean is damaged")

	// The advice works.
	r.captureImage("clean", "disk")
	r.doctor(0, "--deep")
}

func TestDoctorFindsAGoneDriverAndRivalRunners(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	r.doctor(0, "--deep").finds("ok", "machine box", "command driver").finds("ok", "machine box", "ran a job")
	check(t, os.Rename(r.path("reset box; x"), r.path("moved")))
	r.doctor(1).finds("fault", "machine box", "next reset would fail", "reset box; x", "put it back")
	check(t, os.Rename(r.path("moved"), r.path("reset box; x")))

	m.thief().start()
	eventually(t, "the listing shows the rivals",
		func() bool { return strings.Contains(r.playpen("machines").line(), "fighting") })
	r.doctor(1).finds("fault", "machine box", "two runners", "stop the copy")
}

func TestGCTakesOnlyOldVersionsThatNothingUses(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop")
	r.join("other")
	capture := func(args ...string) string {
		return r.captureImage(append(args, r.noisyDisk("disk", 64<<10))...).Pinned
	}
	unused, _ := capture("plain"), capture("plain")
	pinned, _ := capture("--for", "laptop", "clean"), capture("--for", "laptop", "clean")
	maybeInUse, _ := capture("--for", "other", "theirs"), capture("--for", "other", "theirs")
	r.start("playpen-reimage", "setup", "--driver", "manual", "--image", pinned, "--disk", "A1", "laptop").exits(0)
	revokedPool := r.write(filepath.Join(r.home.Pool("gone"), "disk"), "left behind")

	// Age counts from when a version was replaced, and not from when its content first came.
	longAgo := time.Now().AddDate(-1, 0, 0)
	for _, path := range must(filepath.Glob(filepath.Join(string(r.home.Share().Blobs()), "*")))(t) {
		check(t, os.Chtimes(path, longAgo, longAgo))
	}
	check(t, os.Chtimes(filepath.Join(string(r.home.Share()), "images/plain", unused[len(unused)-64:]), longAgo, longAgo))
	r.gc()
	r.gc("--older-than", "30d")
	r.gc("--older-than", "0", "--dry-run")
	r.start("playpen-reimage", "show", unused).exits(0).shows("none, as it was captured")
	r.playpen("gc", "--older-than", "0").exits(0).shows("1 old image version")
	r.start("playpen-reimage", "show", unused).fails()
	for _, image := range []string{"plain", "clean", pinned, maybeInUse} {
		r.start("playpen-reimage", "restore", "--yes", image, "target").exits(0)
	}
	if r.exists(revokedPool) {
		t.Error("a revoked pool's disk is still there")
	}
}
