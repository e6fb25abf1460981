//go:build linux

package runner

import (
	"crypto/md5"
	"hash"
	"io"
	"path/filepath"

	"playpen/internal/job"
	"playpen/internal/wire"
	"playpen/storage"
)

// fewFiles is how many outputs still get objects of their own. More are packed
// together, since each object costs a request and a sync.
const fewFiles = 16

// outputs is the files that a job left, and the pieces in which they are uploaded.
type outputs struct {
	dir            string
	files, skipped []wire.File
	pieces         []wire.Piece
}

func (o *outputs) path(f wire.File) string { return filepath.Join(o.dir, string(f.Name)) }

// cut reads the files once to hash them and their pieces. One that cannot be read
// goes to skip, and the work starts over without it.
func (o *outputs) cut(skip func(name string, reason error)) {
	for i, c := 0, new(cutter); i < len(o.files); {
		if err := c.add(o.path(o.files[i]), &o.files[i].Content); err != nil {
			skip(string(o.files[i].Name), err)
			o.files, o.pieces = append(o.files[:i], o.files[i+1:]...), nil
			i, c = 0, new(cutter)
			continue
		}
		if i++; len(o.files) <= fewFiles || i == len(o.files) {
			c.end()
		}
		o.pieces = c.pieces
	}
}

// A cutter is a writer that makes pieces of what it is given.
type cutter struct {
	pieces []wire.Piece
	sha    *storage.Hasher
	md5    hash.Hash
	size   int64
}

func (c *cutter) add(path string, content *storage.Ref) error {
	f, err := storage.OpenRegular(path)
	if err != nil {
		return err
	}
	defer f.Close()
	*content, err = storage.Measure(io.TeeReader(io.LimitReader(f, content.Size), c))
	return err
}

func (c *cutter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if c.size == 0 {
			c.sha, c.md5 = storage.NewHasher(), md5.New()
		}
		part := rest[:min(int64(len(rest)), job.MaxPieceSize-c.size)]
		_, _ = c.sha.Write(part)
		c.md5.Write(part)
		if rest, c.size = rest[len(part):], c.size+int64(len(part)); c.size == job.MaxPieceSize {
			c.end()
		}
	}
	return len(p), nil
}

func (c *cutter) end() {
	if c.size > 0 {
		c.pieces, c.size = append(c.pieces, wire.Piece{Ref: c.sha.Ref(), MD5: c.md5.Sum(nil)}), 0
	}
}

// open returns size bytes of the files, one after the other, from offset on.
func (o *outputs) open(offset, size int64) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		var err error
		for _, f := range o.files {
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
