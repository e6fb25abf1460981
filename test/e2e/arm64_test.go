//go:build linux && integration

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// fetched returns the path of something that .ci/fetch puts in .tools.
func fetched(t *testing.T, name string) string {
	t.Helper()
	path := must(filepath.Abs(filepath.Join("../../.tools", name)))(t)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v; run .ci/fetch", err)
	}
	return path
}

// TestJobOnArm64 runs the programs in a guest that has no network, under Debian's arm64 kernel.
func TestJobOnArm64(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	debian := fetched(t, "arm64")
	r.write("root/init", r.read(must(filepath.Abs("testdata/arm64.sh"))(t)))
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s", "-o", r.path("root/bin")+"/",
		"playpen/cmd/playpen", "playpen/cmd/serve", "playpen/cmd/runner")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH=arm64")
	compiler := start(t, build)
	compiler.waitLimit = 15 * time.Minute
	compiler.exits(0)
	r.start("sh", "-ec", `cd root; chmod +x init; mkdir new opt
		mv bin/serve bin/playpen-serve; mv bin/runner bin/playpen-runner
		cp "$0/busybox" bin; cp "$0/busybox32" opt; cp "$0"/overlay.ko* .
		find . | cpio --quiet -o -H newc >../initrd`, debian).exits(0)

	guest := r.start("qemu-system-aarch64", "-machine", "virt", "-cpu", "cortex-a72", "-m", "1024",
		"-nographic", "-nic", "none", "-no-reboot", "-kernel", filepath.Join(debian, "vmlinuz"), "-initrd", "initrd",
		"-append", "console=ttyAMA0 loglevel=1 panic=-1 cgroup_disable=memory")
	guest.waitLimit = 10 * time.Minute
	out := guest.exits(0).stdout.String()
	for _, line := range []string{
		"without overlayfs: .*sudo modprobe overlay",
		"aarch64 5 2 .*Operation not permitted",
		"sees 67108864 -XX:MaxRAM=67108864",
		"status 0 made",
		"memory watched .*memory controller is off.*cgroup_enable=memory",
		"pids kernel cgroup v2",
		"32-bit job: .*/bin/sh is a 32-bit program",
		"32-bit doctor: .*/bin/sh is a 32-bit program",
	} {
		if !regexp.MustCompile(line).MatchString(out) {
			t.Fatalf("the guest did not print %s:\n%s", line, out)
		}
	}
}
