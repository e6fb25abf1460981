// Package storage names content by its digest and size, copies it with both
// checked, and holds the one routine that writes files durably.
package storage

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
)

// A Digest is a SHA-256 hash. As text it is 64 lower-case hex digits.
type Digest [sha256.Size]byte

// ParseDigest reads 64 hex digits, in either case.
func ParseDigest(s string) (Digest, error) {
	raw, err := hex.DecodeString(s)
	if err != nil || len(raw) != sha256.Size {
		return Digest{}, fmt.Errorf("%.80q is not a SHA-256 digest of 64 hex digits", s)
	}
	return Digest(raw), nil
}

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText implements encoding.TextMarshaler.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Digest) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDigest(string(text))
	return err
}

// A Ref names content. It carries the size so that every read has its cap.
type Ref struct {
	Digest Digest `json:"sha256"`
	Size   int64  `json:"size"`
}

// RefOf returns the Ref of data.
func RefOf(data []byte) Ref {
	return Ref{Digest: sha256.Sum256(data), Size: int64(len(data))}
}

// Measure reads r to its end and returns the Ref of what it held.
func Measure(r io.Reader) (Ref, error) {
	h := NewHasher()
	if err := copyPooled(h, r); err != nil {
		return Ref{}, err
	}
	return h.Ref(), nil
}

// A Hasher is a writer that works out the Ref of all that is written to it.
type Hasher struct {
	hash hash.Hash
	size int64
}

// NewHasher returns an empty Hasher.
func NewHasher() *Hasher { return &Hasher{hash: sha256.New()} }

// Write never fails.
func (h *Hasher) Write(p []byte) (int, error) {
	h.size += int64(len(p))
	return h.hash.Write(p)
}

// Ref returns the Ref of the bytes written so far.
func (h *Hasher) Ref() Ref {
	return Ref{Digest: Digest(h.hash.Sum(nil)), Size: h.size}
}

// MeasureFile returns the Ref of a regular file. It follows no final link.
func MeasureFile(path string) (Ref, error) {
	f, err := OpenRegular(path)
	if err != nil {
		return Ref{}, err
	}
	defer f.Close()
	return Measure(f)
}
