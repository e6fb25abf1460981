package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Blobs is a folder of files, each named by its digest. It is a Source.
type Blobs string

// Path returns where the content with that digest is kept.
func (b Blobs) Path(d Digest) string { return filepath.Join(string(b), d.String()) }

// Open opens ref's file, unchecked, or returns a *MissingError.
func (b Blobs) Open(ref Ref) (*os.File, error) {
	f, err := OpenRegular(b.Path(ref.Digest))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &MissingError{Ref: ref}
	}
	return f, err
}

// CopyTo implements Source.
func (b Blobs) CopyTo(_ context.Context, w io.Writer, ref Ref) error {
	f, err := b.Open(ref)
	if err != nil {
		return err
	}
	defer f.Close()
	return copyPooled(w, f)
}

// OpenRegular opens a regular file for reading. It follows no final link, and
// does not wait on a FIFO.
func OpenRegular(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return f, nil
}

// Draft copies ref from src, checked, into a draft of its file. The folder must exist.
func (b Blobs) Draft(ctx context.Context, src Source, ref Ref) (*Draft, error) {
	return NewDraft(b.Path(ref.Digest), 0o600, func(w io.Writer) error { return Copy(ctx, w, src, ref) })
}

const maxOpenDrafts = 32

// A Batch adds content to a Blobs folder with one round of syncs for all of it.
// Add and AddBytes are safe for concurrent use.
type Batch struct {
	blobs Blobs

	mu     sync.Mutex
	added  map[Ref]bool
	drafts []*Draft
}

// Begin creates the folder if need be, and starts a Batch. Defer its Discard.
func (b Blobs) Begin() (*Batch, error) {
	if err := MakeDir(string(b)); err != nil {
		return nil, err
	}
	return &Batch{blobs: b, added: map[Ref]bool{}}, nil
}

// Add copies ref from src, checked, unless the folder holds it intact already.
// So adding content again repairs a damaged copy. After an error, discard the Batch.
func (b *Batch) Add(ctx context.Context, src Source, ref Ref) error {
	b.mu.Lock()
	again := b.added[ref]
	b.added[ref] = true
	b.mu.Unlock()
	if again || Copy(ctx, io.Discard, b.blobs, ref) == nil {
		return nil
	}
	d, err := b.blobs.Draft(ctx, src, ref)
	if err != nil {
		return err
	}
	d.Replace = true
	b.mu.Lock()
	b.drafts = append(b.drafts, d)
	tooManyOpen := len(b.drafts) > maxOpenDrafts
	b.mu.Unlock()
	if tooManyOpen {
		return d.setAside()
	}
	return nil
}

// AddBytes adds data and returns its Ref.
func (b *Batch) AddBytes(ctx context.Context, data []byte) (Ref, error) {
	ref := RefOf(data)
	return ref, b.Add(ctx, Stream(bytes.NewReader(data)), ref)
}

// Commit makes all that was added durable, and empties the Batch for further use.
// Any other drafts share its syncs, and are published last.
func (b *Batch) Commit(others ...*Draft) error {
	defer b.Discard()
	b.drafts = append(b.drafts, others...)
	if len(b.drafts) == 0 {
		// Content that was there already may have been added by another process that has not synced it yet.
		return syncPaths(string(b.blobs))
	}
	return Commit(b.drafts...)
}

// Discard drops what was added since the last Commit.
func (b *Batch) Discard() {
	for _, d := range b.drafts {
		d.Discard()
	}
	b.drafts = nil
	clear(b.added)
}
