package tree

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"playpen/storage"
)

// Unpack writes the tree into the empty folder dir, and checks every byte. It
// reads several files from src at once. After an error, discard dir.
func (x *Index) Unpack(ctx context.Context, dir string, src storage.Source) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(32) // Enough to hide a remote source's round trips.
	for _, e := range x.entries {
		if e.Kind != Link && ctx.Err() == nil {
			g.Go(func() error { return e.unpack(ctx, dir, src) })
		}
	}
	stopped := context.Cause(ctx) // Wait ends ctx, so ask before it.
	if err := cmp.Or(g.Wait(), stopped); err != nil {
		return err
	}
	// Links come last, so that nothing is written through one, even where the
	// file system ignores case.
	for _, e := range x.entries {
		if e.Kind == Link {
			if err := e.unpack(ctx, dir, src); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e Entry) unpack(ctx context.Context, dir string, src storage.Source) error {
	path := filepath.Join(dir, filepath.FromSlash(e.Path))
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	switch {
	case err != nil:
	case e.Kind == Folder:
		err = os.MkdirAll(path, 0o755)
	case e.Kind == Link:
		err = os.Symlink(e.Target, path)
	default:
		err = e.write(ctx, path, src)
	}
	if err != nil {
		return fmt.Errorf("file %s: %w", e.Path, err)
	}
	return nil
}

func (e Entry) write(ctx context.Context, path string, src storage.Source) error {
	perm := fs.FileMode(0o644)
	if e.Kind == Executable {
		perm = 0o755
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	err = storage.Copy(ctx, f, src, e.Content)
	return cmp.Or(err, f.Close())
}
