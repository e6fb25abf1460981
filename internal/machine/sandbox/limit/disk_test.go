//go:build linux

package limit

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"playpen/internal/protocol/job"
)

// A sharedDisk holds a live workspace with a limit of 8 MiB, beside a neighbour that frees more than it ever writes.
type sharedDisk struct {
	t         *testing.T
	work      string
	neighbour string
	guard     *Guard
}

func newSharedDisk(t *testing.T) *sharedDisk {
	d := &sharedDisk{t: t, work: t.TempDir(), neighbour: filepath.Join(t.TempDir(), "neighbour")}
	d.check(os.WriteFile(d.neighbour, make([]byte, 64<<20), 0o600))
	var err error
	d.guard, err = Machine{}.NewGuard(job.Resources{Disk: 8 << 20}, true)
	d.check(err)
	idle := exec.Command("sleep", "600")
	d.check(idle.Start())
	t.Cleanup(func() { _ = errors.Join(idle.Process.Kill(), idle.Wait()) })
	d.check(d.guard.Arm(Job{Supervisor: idle.Process.Pid}))
	return d
}

func (d *sharedDisk) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d *sharedDisk) write(name string, size int) {
	d.check(os.WriteFile(filepath.Join(d.work, name), make([]byte, size), 0o600))
}

func (d *sharedDisk) start() {
	_, err := d.guard.Measure([]string{d.work}, 0, 0, true)
	d.check(err)
}

// isOver ends a command, and reports whether the workspace was found to have passed its limit.
func (d *sharedDisk) isOver() bool { return d.guard.Check() != nil }

func TestFewLargeFilesAreMeasuredWhateverANeighbourFrees(t *testing.T) {
	d := newSharedDisk(t)
	d.write("first", 6<<20)
	d.start()
	d.write("second", 6<<20)
	d.check(os.Remove(d.neighbour))
	if !d.isOver() {
		t.Error("12 MiB passed for less than 8 MiB")
	}
}

func TestWhatWasClearedUpCannotBeTakenAgain(t *testing.T) {
	for _, files := range []int{0, 2 * quickFiles} {
		d := newSharedDisk(t)
		for i := range files {
			d.write(fmt.Sprint(i), 0)
		}
		d.write("large", 12<<20)
		d.start()
		d.check(os.Remove(filepath.Join(d.work, "large")))
		d.check(os.Remove(d.neighbour))
		if d.isOver() {
			t.Errorf("beside %d files, clearing up counted as passing the limit", files)
		}
		if err := d.guard.CheckRoom(10 << 20); err == nil {
			t.Errorf("beside %d files, there is room for 10 MiB", files)
		}
	}
}
