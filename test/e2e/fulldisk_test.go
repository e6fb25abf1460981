//go:build linux && integration

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRunnerEmptiesItsCacheOnAFullDisk(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	runtime.LockOSThread() // The thread dies with the test.
	check(t, unix.Unshare(unix.CLONE_NEWNS))
	check(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	dir := string(r.machine("laptop").home)
	(&world{rig: r}).newDisk(dir)
	m := r.join("laptop").start()
	send := func(seed byte, size int) {
		data := r.write("data", noise(seed, size))
		r.sh("wc -c <data", "--file", data).exits(0).prints(fmt.Sprintln(size))
		eventually(t, "the job's folder is gone", func() bool {
			return len(must(os.ReadDir(filepath.Join(dir, "jobs")))(t)) == 0
		})
	}
	send(1, 24<<20)
	fill(t, dir, 0)
	send(2, 16<<20) // There is room for it once, but not in the cache as well.

	check(t, resize(dir, roomy))
	send(3, 24<<20)
	m.runner.stop()
	fill(t, dir, 0)
	m.start()
	send(4, 1<<20)
}
