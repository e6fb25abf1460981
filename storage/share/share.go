// Package share is the folder that a host serves: content named by its digest,
// and names that point at signed bundles. Only local commands write it.
package share

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"playpen/storage"
)

// A Kind is a set of names.
type Kind string

// The kinds of thing that a share holds.
const (
	Scripts    Kind = "scripts"
	Images     Kind = "images"
	Wheels     Kind = "wheels"
	Containers Kind = "containers"
	// Runners are the signed upgrades of the runner.
	Runners Kind = "runners"
	// Rotations are named by the signing key that each retires, and have no index.
	Rotations Kind = "rotations"
	// Kept has the removed wheel sets and containers that live workspaces still use. Each is named by its pin.
	Kept Kind = "kept"
)

// ErrNotFound says that the share has no such name, or no such version of it.
var ErrNotFound = errors.New("not in the share")

const (
	version = 1
	current = "current"
)

// A Share is the path of a share's folder, which need not exist yet.
type Share string

// An Item is one version of a name. Nothing in it can be trusted until its bundle has been verified.
type Item struct {
	// Pinned is the name, with the digest of the signed statement as its pin.
	Pinned Name        `json:"-"`
	Bundle storage.Ref `json:"bundle"`
	Index  storage.Ref `json:"index"`
}

type record struct {
	Version int            `json:"version"`
	Pin     storage.Digest `json:"pin"`
	Item
}

// Blobs returns the share's content.
func (s Share) Blobs() storage.Blobs { return storage.Blobs(filepath.Join(string(s), "blobs")) }

func (s Share) dir(kind Kind, name string) string {
	return filepath.Join(string(s), string(kind), name)
}

// Publish durably stores bundle and then points pinned at it. The index and all
// that it names must be committed to Blobs first, under the same Hold. Earlier versions
// keep their pins.
func (s Share) Publish(ctx context.Context, kind Kind, pinned Name, bundle []byte, index storage.Ref) error {
	if err := s.CheckNew(kind, pinned.Base); err != nil {
		return err
	}
	return s.record(ctx, kind, pinned, bundle, index, true)
}

func (s Share) record(
	ctx context.Context, kind Kind, pinned Name, bundle []byte, index storage.Ref, isCurrent bool,
) error {
	batch, err := s.Blobs().Begin()
	if err != nil {
		return err
	}
	defer batch.Discard()
	ref, err := batch.AddBytes(ctx, bundle)
	if err != nil {
		return err
	}
	if err := batch.Commit(); err != nil {
		return err
	}
	data, err := json.Marshal(record{Version: version, Pin: pinned.Pin, Item: Item{Bundle: ref, Index: index}})
	if err != nil {
		return err
	}
	dir := s.dir(kind, pinned.Base)
	if err := storage.MakeDir(dir); err != nil {
		return err
	}
	if err := storage.WriteFile(filepath.Join(dir, pinned.Pin.String()), data, 0o600); err != nil || !isCurrent {
		return err
	}
	return storage.WriteFile(filepath.Join(dir, current), data, 0o600)
}

// CheckNew says why Publish would refuse name, so that callers can ask before long work.
func (s Share) CheckNew(kind Kind, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	names, err := s.Names(kind)
	for _, other := range names {
		if other != name && strings.EqualFold(other, name) {
			return fmt.Errorf("the name %s differs from %s only in letter case; use that one, or choose another", name, other)
		}
	}
	return err
}

// Lookup returns the version of name that is pinned, or else the current one.
func (s Share) Lookup(kind Kind, name Name) (Item, error) {
	if err := CheckName(name.Base); err != nil {
		return Item{}, err
	}
	dir := s.dir(kind, name.Base)
	// A name is withdrawn, with all its versions, once its current record is gone.
	data, err := storage.ReadFile(filepath.Join(dir, current), 4096)
	if err == nil && name.IsPinned() {
		data, err = storage.ReadFile(filepath.Join(dir, name.Pin.String()), 4096)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Item{}, fmt.Errorf("%s is %w", name, ErrNotFound)
	}
	var r record
	if err == nil {
		err = storage.DecodeVersioned(data, version, &r)
	}
	if err != nil {
		return Item{}, fmt.Errorf("the share's record of %s: %w", name, err)
	}
	r.Pinned = Name{Base: name.Base, Pin: r.Pin}
	return r.Item, nil
}

// Names returns the published names of a kind, sorted.
func (s Share) Names(kind Kind) ([]string, error) {
	entries, err := storage.ReadDir(s.dir(kind, ""))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, e := range entries {
		_, err := os.Lstat(filepath.Join(s.dir(kind, e.Name()), current))
		if err == nil && CheckName(e.Name()) == nil {
			names = append(names, e.Name())
		}
	}
	return names, nil
}

// RemoveVersion durably withdraws one version, which must not be the current one. Seize the share first.
func (s Share) RemoveVersion(v Version) error {
	return storage.Remove(filepath.Join(s.dir(v.Kind, v.Pinned.Base), v.Pinned.Pin.String()))
}

// Remove durably withdraws every version of name. Its content stays in Blobs, as Garbage.
func (s Share) Remove(kind Kind, name string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	err := storage.Remove(filepath.Join(s.dir(kind, name), current))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is %w", name, ErrNotFound)
	} else if err != nil {
		return err
	}
	return os.RemoveAll(s.dir(kind, name))
}
