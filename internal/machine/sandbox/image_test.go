//go:build linux

package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestNoLinkOfAnImageIsFollowed(t *testing.T) {
	topLevel := []string{"etc", "home", "var", "work", "tmp", "proc", "sys", "dev", "playpen"}
	for _, links := range [][]string{topLevel, {"etc/passwd", "home/playpen", "var/tmp"}} {
		root, outside := t.TempDir(), t.TempDir()
		for _, name := range links {
			link := filepath.Join(root, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(outside, link)); err != nil {
				t.Fatal(err)
			}
		}
		if err := PrepareRoot(root); err != nil {
			t.Fatal(err)
		}
		for _, name := range links {
			if target, _ := os.Readlink(filepath.Join(root, name)); target == outside {
				t.Errorf("%s still leads out", name)
			}
		}
		if written, _ := os.ReadDir(outside); len(written) > 0 {
			t.Errorf("wrote %v outside", written)
		}
	}
}
