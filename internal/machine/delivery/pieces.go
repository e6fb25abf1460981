//go:build linux

package delivery

import (
	"crypto/md5"
	"errors"
	"hash"
	"io"
	"path/filepath"
	"slices"
	"sync"

	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// fewFiles is how many outputs still get objects of their own. More are packed
// together, since each object costs a request and a sync.
const fewFiles = 16

// outputs is the files that a job left, and the pieces in which they are uploaded.
type outputs struct {
	*workdir.Outputs
	pieces  []wire.Piece
	withMD5 bool
}

func (o *outputs) path(f wire.File) string { return filepath.Join(o.Dir, string(f.Name)) }

func (o *outputs) size() (bytes int64) {
	for _, piece := range o.pieces {
		bytes += piece.Size
	}
	return bytes
}

// hash reads the files once to hash them and their pieces. One that cannot be read
// goes to skip, and the work starts over without it.
func (o *outputs) hash(skip func(name string, reason error)) {
	for i, c := 0, o.newCutter(); i < len(o.Files); {
		if err := c.add(o.path(o.Files[i]), &o.Files[i].Content); err != nil {
			skip(string(o.Files[i].Name), err)
			o.Files, o.pieces = slices.Delete(o.Files, i, i+1), nil
			i, c = 0, o.newCutter()
			continue
		}
		i++
		if len(o.Files) <= fewFiles || i == len(o.Files) {
			c.end()
		}
		o.pieces = c.pieces
	}
}

// A cutter makes pieces of the files that it is given.
type cutter struct {
	withMD5 bool
	buf     []byte
	pieces  []wire.Piece
	sha     *storage.Hasher
	md5     hash.Hash
	size    int64
}

func (o *outputs) newCutter() *cutter {
	var largest int64
	for _, f := range o.Files {
		largest = max(largest, f.Content.Size)
	}
	return &cutter{withMD5: o.withMD5, buf: make([]byte, min(largest+1, 2<<20))}
}

func (c *cutter) add(path string, content *storage.Ref) error {
	f, err := storage.OpenRegular(path)
	if err != nil {
		return err
	}
	defer f.Close()
	whole := storage.NewHasher()
	for r := io.LimitReader(f, content.Size); ; {
		n, err := r.Read(c.buf[:min(int64(len(c.buf)), job.MaxPieceSize-c.size)])
		if errors.Is(err, io.EOF) {
			*content = whole.Ref()
			return nil
		} else if err != nil {
			return err
		}
		if c.size == 0 {
			c.sha, c.md5 = storage.NewHasher(), md5.New()
		}
		if c.withMD5 {
			hashAll(c.buf[:n], c.md5, whole, c.sha)
		} else {
			hashAll(c.buf[:n], whole, c.sha)
		}
		c.size += int64(n)
		if c.size == job.MaxPieceSize {
			c.end()
		}
	}
}

// hashAll gives p to each hash, side by side if it is long enough to be worth that.
func hashAll(p []byte, hashes ...io.Writer) {
	var others sync.WaitGroup
	for _, h := range hashes[1:] {
		if write := func() { _, _ = h.Write(p) }; len(p) < 256<<10 {
			write()
		} else {
			others.Go(write)
		}
	}
	_, _ = hashes[0].Write(p)
	others.Wait()
}

func (c *cutter) end() {
	if c.size == 0 {
		return
	}
	piece := wire.Piece{Ref: c.sha.Ref()}
	if c.withMD5 {
		piece.MD5 = c.md5.Sum(nil)
	}
	c.pieces, c.size = append(c.pieces, piece), 0
}

// open returns size bytes of the files, one after the other, from offset on.
func (o *outputs) open(offset, size int64) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		var err error
		for _, f := range o.Files {
			if n := min(f.Content.Size-offset, size); n > 0 && err == nil {
				err = copyRange(w, o.path(f), offset, n)
				size -= n
			}
			offset = max(0, offset-f.Content.Size)
		}
		w.CloseWithError(err)
	}()
	return r
}

func copyRange(w io.Writer, path string, offset, n int64) error {
	f, err := storage.OpenRegular(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.CopyN(w, io.NewSectionReader(f, offset, n), n)
	return err
}
