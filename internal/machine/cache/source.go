//go:build linux

package cache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/meter"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Source supplies one run's content, and asks the host only for what this machine does not have.
type Source struct {
	// cache is nil for none, and remote is nil if the host is not to be asked.
	cache  *Cache
	remote storage.Source
	// enclosed came with the offer. Unless that has a patch, it comes with every one and is not worth caching.
	enclosed map[storage.Ref][]byte
	// noRoom keeps what is fetched out of the cache.
	noRoom bool
	// fetching has a mutex for each digest, so that equal files are sent once.
	fetching sync.Map
}

// Source returns a Source that looks in enclosed, then in the cache, and then asks remote, unless that is nil.
func (c *Cache) Source(remote storage.Source, enclosed [][]byte) *Source {
	s := &Source{cache: c, remote: remote, enclosed: map[storage.Ref][]byte{}}
	for _, data := range enclosed {
		s.enclosed[storage.RefOf(data)] = data
	}
	return s
}

// ApplyPatch adds the index that patch makes to the cache, with the new files that came beside it.
// It gives up in silence, since a Source then asks the host for them.
func (c *Cache) ApplyPatch(ctx context.Context, patch *tree.Patch, index storage.Ref, enclosed [][]byte) {
	base, err := storage.ReadAll(ctx, c.blobs, patch.Base, tree.MaxIndexSize)
	if err != nil {
		return
	}
	patched, err := patch.Apply(base, min(index.Size, tree.MaxIndexSize))
	if err != nil {
		return
	}
	for _, data := range append([][]byte{patched}, enclosed...) {
		_ = c.Add(ctx, storage.Stream(bytes.NewReader(data)), storage.RefOf(data))
	}
}

// Add copies ref from src into the cache.
func (c *Cache) Add(ctx context.Context, src storage.Source, ref storage.Ref) error {
	return c.add(ref, func(file io.Writer) error { return storage.Copy(ctx, file, src, ref) })
}

// add has write fill the file of ref.
func (c *Cache) add(ref storage.Ref, write func(io.Writer) error) error {
	draft, err := storage.NewDraft(c.blobs.Path(ref.Digest), 0o600, write)
	if err != nil {
		return err
	}
	draft.Replace = true
	c.growth.Add(ref.Size + 4096) // The file's last block counts whole.
	return draft.Publish()
}

// Bypass returns a Source that asks remote for everything, and keeps nothing.
func Bypass(remote storage.Source) *Source { return &Source{remote: remote} }

// withRoom returns a Source for a transfer of that many bytes from remote. What is fetched is written twice, to the
// cache and to its destination. Where only one copy fits, the cache does without.
func (s *Source) withRoom(bytes int64) *Source {
	noRoom := s.cache != nil && s.remote != nil && !s.cache.MakeRoom(2*bytes+workingRoom)
	return &Source{cache: s.cache, remote: s.remote, enclosed: s.enclosed, noRoom: noRoom}
}

// Unpack writes part, which is all or some of index, into dir.
func (s *Source) Unpack(ctx context.Context, index, part *tree.Index, dir string) error {
	from := s.withRoom(part.Size() + bytesPerFile*int64(len(part.Entries())))
	var done func()
	from.remote, done = uplink.Batch(s.remote, index, func(e tree.Entry) bool {
		_, wanted := part.Find(e.Path)
		return wanted && !s.has(e.Content)
	})
	defer done()
	if part.Size() > 64<<20 {
		// SSH allocates for each packet, and with so small a heap Go would collect all the time.
		// This ballast is never touched, so it takes no memory.
		defer runtime.KeepAlive(make([]byte, 12<<20))
	}
	m := meter.Start(ctx, "fetching", part.Size())
	defer m.End()
	return part.Unpack(ctx, dir, m.Source(from))
}

// WriteFile makes a file at path with that content.
func (s *Source) WriteFile(ctx context.Context, path string, ref storage.Ref) error {
	from := s.withRoom(ref.Size)
	draft, err := storage.NewDraft(path, 0o600, func(w io.Writer) error { return storage.Copy(ctx, w, from, ref) })
	if err != nil {
		return err
	}
	return draft.Publish()
}

func (s *Source) has(ref storage.Ref) bool {
	if s.enclosed[ref] != nil || s.cache == nil {
		return s.enclosed[ref] != nil
	}
	_, err := os.Lstat(s.cache.blobs.Path(ref.Digest))
	return err == nil
}

// CopyTo implements storage.Source.
func (s *Source) CopyTo(ctx context.Context, w io.Writer, ref storage.Ref) error {
	if data := s.enclosed[ref]; data != nil {
		_, err := w.Write(data)
		return err
	}
	if s.cache == nil {
		return s.remote.CopyTo(ctx, w, ref)
	}
	turn, _ := s.fetching.LoadOrStore(ref.Digest, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	err := s.cache.blobs.CopyTo(ctx, w, ref)
	if s.remote == nil || !errors.As(err, new(*storage.MissingError)) {
		return err
	}
	if s.noRoom {
		return s.remote.CopyTo(ctx, w, ref)
	}
	return s.cache.add(ref, func(file io.Writer) error {
		return storage.Copy(ctx, io.MultiWriter(file, w), s.remote, ref)
	})
}
