package share

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"playpen/storage"
)

var kinds = []Kind{Scripts, Images, Wheels, Containers, Runners, Rotations, Kept}

// A Version is an Item with its Kind.
type Version struct {
	Kind Kind
	Item
}

// Versions returns every version of every name. It fails rather than leave one out.
func (s Share) Versions() ([]Version, error) {
	entries, err := storage.ReadDir(string(s))
	if err != nil {
		return nil, err
	}
	var versions []Version
	for _, e := range entries {
		kind := Kind(e.Name())
		if e.Type().IsRegular() || s.dir(kind, "") == string(s.Blobs()) {
			continue
		}
		if !slices.Contains(kinds, kind) {
			names, err := s.Names(kind)
			if len(names) > 0 {
				err = fmt.Errorf("the share holds %.40q, which a newer Playpen made; upgrade Playpen here", kind)
			}
			if err != nil {
				return nil, err
			}
		}
		items, err := s.VersionsOf(kind)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			versions = append(versions, Version{kind, item})
		}
	}
	return versions, nil
}

// VersionsOf returns every version of every name of one kind.
func (s Share) VersionsOf(kind Kind) ([]Item, error) {
	names, err := s.Names(kind)
	if err != nil {
		return nil, err
	}
	var all []Item
	for _, name := range names {
		items, err := s.versionsOf(kind, name)
		if err != nil {
			return nil, err
		}
		all = append(all, items...)
	}
	return all, nil
}

// versionsOf returns none for a name that is withdrawn meanwhile.
func (s Share) versionsOf(kind Kind, name string) (items []Item, _ error) {
	entries, err := storage.ReadDir(s.dir(kind, name))
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		pin, err := storage.ParseDigest(e.Name())
		if err != nil && e.Name() != current {
			continue
		}
		item, err := s.Lookup(kind, Name{Base: name, Pin: pin})
		switch {
		case errors.Is(err, ErrNotFound):
		case err != nil:
			return nil, err
		case !slices.Contains(items, item):
			items = append(items, item)
		}
	}
	return items, nil
}

// ReplacedAt returns when the version after v was stored under its name, or if there is none, when v was.
func (s Share) ReplacedAt(v Version) (at time.Time, _ error) {
	dir := s.dir(v.Kind, v.Pinned.Base)
	own, err := os.Stat(filepath.Join(dir, v.Pinned.Pin.String()))
	if err != nil {
		return at, err
	}
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		other, err := e.Info()
		isLater := err == nil && e.Name() != own.Name() && !other.ModTime().Before(own.ModTime())
		if isLater && (at.IsZero() || other.ModTime().Before(at)) {
			at = other.ModTime()
		}
	}
	return cmp.Or(at, own.ModTime()), err
}

// Rebundle durably gives a version another bundle of the same statement. No name moves.
func (s Share) Rebundle(ctx context.Context, v Version, bundle []byte) error {
	now, err := s.Lookup(v.Kind, Name{Base: v.Pinned.Base})
	if err != nil {
		return err
	}
	return s.record(ctx, v.Kind, v.Pinned, bundle, v.Index, now.Pinned == v.Pinned)
}

// Garbage returns the paths of the blobs that are not needed, and of what interrupted
// commands left. The answer stays true only while the share is seized.
func (s Share) Garbage(needed func(storage.Digest) bool) (blobs, leftovers []string, _ error) {
	entries, err := storage.ReadDir(string(s.Blobs()))
	if err != nil {
		return nil, nil, err
	}
	for _, e := range entries {
		path := filepath.Join(string(s.Blobs()), e.Name())
		if digest, err := storage.ParseDigest(e.Name()); err == nil && !needed(digest) {
			blobs = append(blobs, path)
		} else if storage.IsDraft(e.Name()) {
			leftovers = append(leftovers, path)
		}
	}
	for _, kind := range kinds {
		names, _ := os.ReadDir(s.dir(kind, ""))
		for _, name := range names {
			dir := s.dir(kind, name.Name())
			// If a withdrawn name's folder stayed, publishing that name again would revive old pins whose content is gone.
			_, err := os.Lstat(filepath.Join(dir, current))
			if name.IsDir() && errors.Is(err, fs.ErrNotExist) {
				leftovers = append(leftovers, dir)
				continue
			}
			records, _ := os.ReadDir(dir)
			for _, e := range records {
				if storage.IsDraft(e.Name()) {
					leftovers = append(leftovers, filepath.Join(dir, e.Name()))
				}
			}
		}
	}
	return blobs, leftovers, nil
}
