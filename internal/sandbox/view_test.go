//go:build linux

package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestViewNoticesAReplacedFolder(t *testing.T) {
	spec := Spec{Wheels: filepath.Join(t.TempDir(), "set")}
	if err := os.Mkdir(spec.Wheels, 0o755); err != nil {
		t.Fatal(err)
	}
	before := View(spec)
	if err := errors.Join(os.Rename(spec.Wheels, spec.Wheels+"-old"), os.Mkdir(spec.Wheels, 0o755)); err != nil {
		t.Fatal(err)
	}
	if View(spec) == before {
		t.Error("the view is the same")
	}
}
