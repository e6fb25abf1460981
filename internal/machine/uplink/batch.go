package uplink

import (
	"context"
	"io"
	"sync"

	"github.com/pkg/sftp"

	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

const (
	// smallFile is the most that is worth fetching together with its neighbours.
	smallFile = wire.PacketSize / 2
	// So many spans are asked for before they are needed, and kept after they first were.
	spansAhead, spansBehind = 8, 40
)

// A batch is a Source that fetches small files by the span. It expects to be asked
// in about the index's order, and whatever a span cannot supply it fetches singly.
type batch struct {
	remote
	file   *sftp.File
	places map[storage.Ref]place

	mu    sync.Mutex
	spans []span
	// asked is how many spans have been started.
	asked int
}

type place struct{ span, offset int }

// A span is neighbouring files, which one packet holds.
type span struct {
	offset int64
	size   int
	// read is nil before it is started, and once it is forgotten.
	read func() []byte
}

// Batch returns src, made quicker for the files of index that are wanted if it is
// one of a Link's. Call done when they have been copied.
func Batch(src storage.Source, index *tree.Index, wanted func(tree.Entry) bool) (_ storage.Source, done func()) {
	r, ok := src.(remote)
	if !ok {
		return src, func() {}
	}
	b := &batch{remote: r, places: map[storage.Ref]place{}}
	var offset int64
	first := 0
	for i, e := range index.Entries() {
		size := e.Content.Size
		_, again := b.places[e.Content]
		if size > 0 && size <= smallFile && !again && wanted(e) {
			last := len(b.spans) - 1
			if last < 0 || b.spans[last].offset+int64(b.spans[last].size) != offset ||
				b.spans[last].size+int(size) > wire.PacketSize || i-first >= wire.MaxJoined {
				b.spans, last, first = append(b.spans, span{offset: offset}), last+1, i
			}
			b.places[e.Content] = place{last, b.spans[last].size}
			b.spans[last].size += int(size)
		}
		offset += size
	}
	if len(b.places) < 2 {
		return src, func() {}
	}
	var err error
	if b.file, err = r.files.Open(r.dir + "/" + wire.Joined); err != nil {
		return src, func() {}
	}
	return b, func() { go b.file.Close() }
}

func (b *batch) CopyTo(ctx context.Context, w io.Writer, ref storage.Ref) error {
	if at, ok := b.places[ref]; ok {
		if read := b.reach(at.span); read != nil {
			if data := read(); data != nil {
				_, err := w.Write(data[at.offset:][:ref.Size])
				return err
			}
		}
	}
	return b.remote.CopyTo(ctx, w, ref)
}

// reach moves the window up to a span, and returns its read.
func (b *batch) reach(i int) func() []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	for ; b.asked < min(i+1+spansAhead, len(b.spans)); b.asked++ {
		if old := b.asked - spansAhead - spansBehind; old >= 0 {
			b.spans[old].read = nil
		}
		if s := &b.spans[b.asked]; b.asked > i-spansBehind {
			s.read = sync.OnceValue(func() []byte {
				data := make([]byte, s.size)
				if n, _ := b.file.ReadAt(data, s.offset); n < len(data) {
					return nil
				}
				return data
			})
			go s.read()
		}
	}
	return b.spans[i].read
}
