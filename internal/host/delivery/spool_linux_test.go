//go:build integration

package delivery

import (
	"errors"
	"io"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpoolOnAFullDiskCountsAllThatCanBeRead(t *testing.T) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	runtime.LockOSThread() // The thread dies with the test.
	check(unix.Unshare(unix.CLONE_NEWNS))
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(unix.Mount("tmpfs", dir, "tmpfs", 0, "size=64k"))
	defer func() { check(unix.Unmount(dir, unix.MNT_DETACH)) }()
	s, data := &spool{path: filepath.Join(dir, "log")}, make([]byte, 128<<10)
	defer s.remove()
	full := s.append(0, data)
	if n, err := s.ReadAt(data, 0); full == nil || !errors.Is(err, io.EOF) || n == 0 || int64(n) != s.size() {
		t.Errorf("after %v, %d bytes can be read and %d are counted", full, n, s.size())
	}
}
