//go:build linux

package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"playpen/internal/machine/uplink"
	"playpen/storage"
	"playpen/storage/tree"
)

// A supply is a Source that asks the host only for what this machine does not have.
type supply struct {
	// cache is empty for none, and remote is nil if the host is not to be asked.
	cache  storage.Blobs
	remote storage.Source
	growth *atomic.Int64
	// makeRoom is set with the cache. It frees that many bytes of the disk, and reports whether it could.
	makeRoom func(bytes int64) bool
	// enclosed came with the offer. It comes with every one, so it is not worth caching.
	enclosed map[storage.Ref][]byte
	// noRoom keeps what is fetched out of the cache.
	noRoom bool
	// turns has a mutex for each digest, so that equal files are sent once.
	turns sync.Map
}

func (r *runner) newSupply(remote storage.Source, enclosed [][]byte) *supply {
	s := &supply{cache: r.cache(), growth: &r.cacheGrowth, makeRoom: r.makeRoom, remote: remote, enclosed: map[storage.Ref][]byte{}}
	for _, data := range enclosed {
		s.enclosed[storage.RefOf(data)] = data
	}
	return s
}

// unpack writes part, which is all or some of index, into dir.
func (s *supply) unpack(ctx context.Context, index, part *tree.Index, dir string) error {
	// What is fetched is written twice, to the cache and to dir. Where only one copy fits, the cache does without.
	footprint := part.Size() + bytesPerFile*int64(len(part.Entries()))
	noRoom := s.cache != "" && s.remote != nil && !s.makeRoom(2*footprint+workingRoom)
	remote, done := uplink.Batch(s.remote, index, func(e tree.Entry) bool {
		_, wanted := part.Find(e.Path)
		return wanted && !s.has(e.Content)
	})
	defer done()
	if part.Size() > 64<<20 {
		// SSH allocates for each packet, and with so small a heap Go would collect all the time. This is never touched.
		defer runtime.KeepAlive(make([]byte, 12<<20))
	}
	return unpackMetered(ctx, part, dir, &supply{cache: s.cache, growth: s.growth, remote: remote, enclosed: s.enclosed, noRoom: noRoom})
}

func (s *supply) has(ref storage.Ref) bool {
	if s.enclosed[ref] != nil || s.cache == "" {
		return s.enclosed[ref] != nil
	}
	_, err := os.Lstat(s.cache.Path(ref.Digest))
	return err == nil
}

func (s *supply) CopyTo(ctx context.Context, w io.Writer, ref storage.Ref) error {
	if data := s.enclosed[ref]; data != nil {
		_, err := w.Write(data)
		return err
	}
	if s.cache == "" {
		return s.remote.CopyTo(ctx, w, ref)
	}
	turn, _ := s.turns.LoadOrStore(ref.Digest, new(sync.Mutex))
	turn.(*sync.Mutex).Lock()
	defer turn.(*sync.Mutex).Unlock()
	if err := s.cache.CopyTo(ctx, w, ref); s.remote == nil || !errors.As(err, new(*storage.MissingError)) {
		return err
	}
	if s.noRoom {
		return s.remote.CopyTo(ctx, w, ref)
	}
	draft, err := storage.NewDraft(s.cache.Path(ref.Digest), 0o600, func(file io.Writer) error {
		return storage.Copy(ctx, io.MultiWriter(file, w), s.remote, ref)
	})
	if err != nil {
		return err
	}
	draft.Replace = true
	s.growth.Add(ref.Size + 4096) // With its last block.
	return draft.Publish()
}
