//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"playpen/internal/machine/cache"
	"playpen/internal/machine/uplink"
	"playpen/internal/machine/workdir"
	"playpen/storage/share"
)

// Fetch puts a verified copy of a published script in dir, which must be empty or
// absent, and returns its pinned name. If it fails, dir is as it was.
func Fetch(ctx context.Context, link *uplink.Link, name share.Name, dir string) (_ share.Name, err error) {
	verified, src, err := link.Script(name)
	if err != nil {
		return name, err
	}
	name.Pin = verified.Pin()
	present, readErr := os.ReadDir(dir)
	switch {
	case errors.Is(readErr, os.ErrNotExist):
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return name, err
		}
		defer func() {
			if err != nil {
				_ = os.Remove(dir)
			}
		}()
	case readErr != nil:
		return name, readErr
	case len(present) > 0:
		return name, fmt.Errorf("%s is not empty; name a new or empty folder", dir)
	}
	unchecked, err := os.MkdirTemp(dir, ".unverified-")
	if err != nil {
		return name, err
	}
	defer func() { _ = os.RemoveAll(unchecked) }()
	index, err := workdir.ReadIndex(ctx, verified.Predicate().Program, src)
	if err == nil {
		err = cache.Bypass(src).Unpack(ctx, index, index, unchecked)
	}
	if err != nil {
		return name, cache.Explain(err)
	}
	entries, err := os.ReadDir(unchecked)
	for _, e := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(unchecked, e.Name()), filepath.Join(dir, e.Name())))
	}
	return name, err
}
