//go:build linux && amd64 && integration

package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"
	"time"
)

// TestCgroupV2 runs the programs in a guest that has no network, under Debian's kernel.
func TestCgroupV2(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kernels := must(filepath.Glob("/boot/vmlinuz-*"))(t)
	if len(kernels) == 0 {
		t.Fatal("this test needs a kernel in /boot; install linux-image-cloud-amd64")
	}
	r.write("root/init", r.read(must(filepath.Abs("testdata/cgroup2.sh"))(t)))
	want := []string{"service memory kernel cgroup v2", "service cpus kernel cgroup v2", "undelegated memory watched",
		"left 0"}
	for _, who := range []string{"root", "user", "undelegated"} {
		// The first number is the type of a real cgroup2 file system, which the JVM asks for.
		want = append(want, who+` sees 63677270 67108864 100000 100000 \[\]`)
	}
	for _, who := range []string{"root", "user"} {
		want = append(want, who+` live sleeps sleep 600\s*\n[^s]`, who+` live hog 137 +"restarted": true`)
	}
	for file, name := range map[string]string{"memory": "a memory hog", "pids": "a fork bomb"} {
		hog := hogs[name]
		r.write("root/hogs/"+file, fmt.Sprintf("# %s %s\n%s\n", hog.flag, hog.limit, hog.script))
		for _, who := range []string{"root", "user"} {
			want = append(want, fmt.Sprintf(`%s %s "state": "%s".*%s.*"%[2]s": "kernel"`, who, file, hog.state, hog.says),
				who+" quota 50000 100000")
		}
	}
	r.start("sh", "-ec", `cd root; chmod +x init; mkdir bin new; cp /bin/busybox "$0/playpen" "$0/playpen-serve" "$0/playpen-runner" bin
		cp "/lib/modules/${1#*vmlinuz-}"/kernel/fs/overlayfs/overlay.ko* .
		find . | cpio --quiet -o -H newc >../initrd`, bin, kernels[len(kernels)-1]).exits(0)
	guest := r.start("qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nographic", "-nic", "none", "-no-reboot",
		"-kernel", kernels[len(kernels)-1], "-initrd", "initrd", "-append", "console=ttyS0 loglevel=1 panic=-1")
	guest.waitLimit = 10 * time.Minute
	out := guest.exits(0).stdout.String()
	for _, line := range want {
		if !regexp.MustCompile(line).MatchString(out) {
			t.Fatalf("the guest did not print %s:\n%s", line, out)
		}
	}
}
