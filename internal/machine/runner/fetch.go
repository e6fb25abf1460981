//go:build linux

package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

func (r *runner) cache() storage.Blobs { return storage.Blobs(filepath.Join(r.Dir, "cache")) }

// fetch returns a scratch folder that holds exactly the order's files.
func (r *runner) fetch(ctx context.Context, o order, from *supply) (*scratch, error) {
	for {
		s, err := r.newScratch()
		if err != nil {
			return nil, err
		}
		if err = s.fill(ctx, o, from); err == nil {
			return s, nil
		}
		_ = s.remove()
		if !r.evictDamaged(err) {
			return nil, explainFetch(err)
		}
	}
}

// evictDamaged reports whether err was the cache's fault, which is then mended. The
// cache is not synced, and trusted no more than the host: it is checked at each use.
func (r *runner) evictDamaged(err error) bool {
	var corrupt *storage.CorruptError
	return errors.As(err, &corrupt) && os.Remove(r.cache().Path(corrupt.Want.Digest)) == nil
}

func explainFetch(err error) error {
	if errors.As(err, new(*storage.CorruptError)) || errors.As(err, new(*storage.MissingError)) {
		return fmt.Errorf("%w; the host's share was changed or damaged, and signing the same files again mends it", err)
	}
	return err
}

func (s *scratch) fill(ctx context.Context, o order, src *supply) (err error) {
	if s.inputs, err = unpack(ctx, o.Program, src, s.work); err != nil {
		return err
	}
	if o.stdin.Size > 0 {
		src.noRoom = !src.makeRoom(2*o.stdin.Size + workingRoom)
		draft, err := storage.NewDraft(s.stdin(), 0o600, func(w io.Writer) error { return storage.Copy(ctx, w, src, o.stdin) })
		if err != nil {
			return fmt.Errorf("stdin: %w", err)
		}
		if err := errors.Join(draft.Publish(), sandbox.Lend(s.stdin())); err != nil {
			return err
		}
	}
	return nil
}

func unpack(ctx context.Context, p job.Program, src *supply, dir string) (*tree.Index, error) {
	index, err := readIndex(ctx, p, src)
	if err != nil {
		return nil, err
	}
	return index, src.unpack(ctx, index, index, dir)
}

func readIndex(ctx context.Context, p job.Program, src storage.Source) (*tree.Index, error) {
	index, err := tree.Read(ctx, src, p.Index)
	if err != nil {
		return nil, err
	}
	// cosign vouches for the entry by the statement alone, so the index must agree.
	if entry, _ := index.Find(p.Entry.Path); !entry.IsFile() || entry.Content.Digest != p.Entry.Digest {
		return nil, fmt.Errorf("the index does not hold the signed entry %s", p.Entry.Path)
	}
	return index, nil
}

// Fetch puts a verified copy of a published script in dir, which must be empty or
// absent, and returns its pinned name. If it fails, dir is as it was.
func Fetch(ctx context.Context, link *uplink.Link, name share.Name, dir string) (_ share.Name, err error) {
	verified, src, err := link.Script(name)
	if err != nil {
		return name, err
	}
	name.Pin = verified.Pin()
	switch present, readErr := os.ReadDir(dir); {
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
	if _, err := unpack(ctx, verified.Predicate().Program, &supply{remote: src}, unchecked); err != nil {
		return name, explainFetch(err)
	}
	entries, err := os.ReadDir(unchecked)
	for _, e := range entries {
		err = errors.Join(err, os.Rename(filepath.Join(unchecked, e.Name()), filepath.Join(dir, e.Name())))
	}
	return name, err
}
