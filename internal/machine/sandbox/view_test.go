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
	for i, spec := range []Spec{{Wheels: dir}, {Root: dir}, {Hide: []string{dir}}} {
		before := View(spec)
		if err := errors.Join(os.Rename(dir, dir+strconv.Itoa(i)+"-old"), os.Mkdir(dir, 0o755)); err != nil {
			t.Fatal(err)
		}
		if View(spec) == before {
			t.Errorf("the view is the same for %+v", spec)
		}
	}
}
