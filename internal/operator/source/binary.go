package source

import (
	"cmp"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"playpen/storage"
	"playpen/storage/tree"
)

// writeBinary writes the body of git's binary patch, which holds all of the new content.
func (d Diff) writeBinary(ctx context.Context, w io.Writer, c tree.Change) error {
	before, oldErr := d.objectName(ctx, c.Old)
	after, newErr := d.objectName(ctx, c.New)
	if err := cmp.Or(oldErr, newErr); err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "index %s..%s\nGIT binary patch\nliteral %d\n", before, after, sizeOf(c.New)); err != nil {
		return err
	}
	lines := &base85Lines{w: w}
	deflate := zlib.NewWriter(lines)
	if err := cmp.Or(d.copyContent(ctx, deflate, c.New), deflate.Close(), lines.flush()); err != nil {
		return err
	}
	_, err := io.WriteString(w, "\n")
	return err
}

// objectName returns git's name for an entry's content, by which it knows that a patch fits.
func (d Diff) objectName(ctx context.Context, e tree.Entry) (string, error) {
	if !e.Exists() {
		return strings.Repeat("0", 2*sha1.Size), nil
	}
	h := sha1.New()
	fmt.Fprintf(h, "blob %d\x00", sizeOf(e))
	err := d.copyContent(ctx, h, e)
	return hex.EncodeToString(h.Sum(nil)), err
}

func sizeOf(e tree.Entry) int64 { return e.Content.Size + int64(len(e.Target)) }

func (d Diff) copyContent(ctx context.Context, w io.Writer, e tree.Entry) error {
	if e.IsFile() {
		return storage.Copy(ctx, w, d.content, e.Content)
	}
	_, err := io.WriteString(w, e.Target)
	return err
}

const (
	// base85Digits is git's own alphabet, and lineLengths spells how many bytes a line holds, from 1 on.
	base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	lineLengths  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// base85Lines writes bytes as the lines of a binary patch.
type base85Lines struct {
	w       io.Writer
	pending []byte
}

func (b *base85Lines) Write(p []byte) (int, error) {
	for _, c := range p {
		if b.pending = append(b.pending, c); len(b.pending) < len(lineLengths) {
			continue
		}
		if err := b.flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

func (b *base85Lines) flush() error {
	if len(b.pending) == 0 {
		return nil
	}
	line := []byte{lineLengths[len(b.pending)-1]}
	for group := range slices.Chunk(b.pending, 4) {
		var padded [4]byte
		copy(padded[:], group)
		n := binary.BigEndian.Uint32(padded[:])
		for weight := uint32(85 * 85 * 85 * 85); weight > 0; weight /= 85 {
			line = append(line, base85Digits[n/weight%85])
		}
	}
	b.pending = b.pending[:0]
	_, err := b.w.Write(append(line, '\n'))
	return err
}
