//go:build integration

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestMemoryForASparse500GBDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PLAYPEN_HOME", filepath.Join(t.TempDir(), "home"))
	run := func(line string) string {
		t.Helper()
		words := strings.Fields(line)
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s", line, err, out)
		}
		if words[0] == "playpen-reimage" {
			peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
			if t.Logf("%s: %d MiB", line, peak); peak >= 128 {
				t.Error("that is over the limit of 128 MiB")
			}
		}
		return strings.TrimSpace(string(out))
	}
	run("mkdir root")
	run("dd if=/dev/urandom of=root/file bs=1M count=160 status=none")
	run("truncate -s 500GB golden.img device.img")
	run("mke2fs -q -t ext4 -T largefile4 -J size=64 -E lazy_itable_init=1,lazy_journal_init=1 -d root golden.img")
	run("playpen-reimage capture big golden.img")
	run("playpen-reimage restore big copy.img")
	run("playpen-reimage verify big copy.img")
	device := run("losetup --find --show device.img")
	defer run("losetup --detach " + device)
	run("playpen-reimage restore --yes big " + device)
	run("playpen-reimage verify --quick big " + device)
	run("e2fsck -fn " + device)
}
