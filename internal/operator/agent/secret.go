package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"playpen/internal/cli/home"
)

// CheckApart refuses a folder that holds the host's folder or its keys, or lies in either. Neither need exist yet.
func CheckApart(flag, dir string, h home.Host) error {
	if dir == "" {
		return fmt.Errorf("%s is empty; name a folder", flag)
	}
	for _, secret := range []string{string(h), string(h.Keys())} {
		inside, insideErr := liesIn(dir, secret)
		around, aroundErr := liesIn(secret, dir)
		if err := cmp.Or(insideErr, aroundErr); err != nil {
			return fmt.Errorf("%s: %w", flag, err)
		}
		if inside || around {
			return fmt.Errorf("%s %s overlaps %s, which holds the host's keys; name a folder apart from it",
				flag, dir, secret)
		}
	}
	return nil
}

// liesIn reports whether inner is outer or lies below it. It goes by identity, because a folder may have several
// names. A folder that does not exist yet goes by its name in any letter case, as on macOS.
func liesIn(inner, outer string) (bool, error) {
	inner, innerErr := resolve(inner)
	outer, outerErr := resolve(outer)
	if err := cmp.Or(innerErr, outerErr); err != nil {
		return false, err
	}
	want, missing := os.Stat(outer)
	for ; ; inner = filepath.Dir(inner) {
		info, _ := os.Stat(inner)
		if os.SameFile(info, want) || missing != nil && strings.EqualFold(outer, inner) {
			return true, nil
		}
		if inner == filepath.Dir(inner) {
			return false, nil
		}
	}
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
