//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// makeRootWritable makes a folder of the job's its root, with all that is in the present root mounted in there.
// The job can then add names at the top, such as /workspace, and nothing else has become writable.
//
// The folder may hold whatever an earlier sandbox left. So this runs once the machine's own files are out of reach.
func makeRootWritable(folder bind) error {
	entries, err := os.ReadDir("/")
	if err != nil {
		return err
	}
	var mounts []bind
	links := map[string]string{}
	for _, e := range entries {
		path := "/" + e.Name()
		if e.Type() == fs.ModeSymlink {
			links[path], err = os.Readlink(path)
		} else {
			var m bind
			m, err = copyMount(path, path, 0)
			mounts = append(mounts, m)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	if err := errors.Join(folder.move(top), unix.Chmod(top, 0o755)); err != nil {
		return err
	}
	var b builder
	for path, target := range links {
		b.place(path, os.RemoveAll)
		b.place(path, func(path string) error { return os.Symlink(target, path) })
	}
	for _, m := range mounts {
		b.place(m.at, os.RemoveAll)
		b.place(m.at, m.attach)
	}
	if b.err != nil {
		return b.err
	}
	return pivot(top)
}
