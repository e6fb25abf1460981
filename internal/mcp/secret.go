package mcp

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// keepApart refuses a folder that holds a secret one or lies in one. Neither need exist yet.
func keepApart(flag, dir string, secret []string) error {
	if dir == "" {
		return fmt.Errorf("%s is empty; name a folder", flag)
	}
	real, err := resolve(dir)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	for _, name := range secret {
		other, err := resolve(name)
		if err != nil {
			return err
		}
		if holds(real, other) || holds(other, real) {
			return fmt.Errorf("%s %s overlaps %s, which holds the host's keys; name a folder apart from it", flag, dir, name)
		}
	}
	return nil
}

// resolve returns the absolute path, with no link in as much of it as exists.
func resolve(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	real, err := filepath.EvalSymlinks(name)
	if errors.Is(err, fs.ErrNotExist) {
		real, err = resolve(filepath.Dir(name))
		real = filepath.Join(real, filepath.Base(name))
	}
	return real, err
}

// holds goes by identity, for a folder may have several names. One that does not
// exist yet goes by name, in any case, as on macOS.
func holds(outer, inner string) bool {
	want, missing := os.Stat(outer)
	for ; ; inner = filepath.Dir(inner) {
		if info, err := os.Stat(inner); err == nil && os.SameFile(info, want) || missing != nil && strings.EqualFold(outer, inner) {
			return true
		}
		if inner == filepath.Dir(inner) {
			return false
		}
	}
}
