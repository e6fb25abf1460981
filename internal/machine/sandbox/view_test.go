//go:build linux

package sandbox

import (
	"errors"
	"os"
	"strconv"
	"testing"
)

func TestViewNoticesAReplacedFolder(t *testing.T) {
	dir := t.TempDir()
	for i, software := range []Software{{Wheels: dir}, {Root: dir}, {}} {
		f, spec := new(Factory), Spec{Software: software}
		if software.Wheels+software.Root == "" {
			f.hide = []string{dir}
		}
		before := f.View(spec)
		if err := errors.Join(os.Rename(dir, dir+strconv.Itoa(i)+"-old"), os.Mkdir(dir, 0o755)); err != nil {
			t.Fatal(err)
		}
		if f.View(spec) == before {
			t.Errorf("the view is the same for %+v", spec)
		}
	}
}
