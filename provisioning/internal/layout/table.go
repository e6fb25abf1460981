// Package layout reads what is where on a disk: partition tables, and the space
// that file systems do not use. The disk's content may be hostile.
package layout

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

var le = binary.LittleEndian

// ErrCutShort says that a disk ends before something that it describes.
var ErrCutShort = errors.New("it ends before its partition table or file system says that it does")

// MaxPartitions is the most that a Table lists.
const MaxPartitions = 256

// minHead covers an MBR, a GPT header for either sector size, and the superblock
// of an ext4 that fills the disk.
const minHead = 8192

// A Span is a range of bytes.
type Span struct {
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
}

// End is the offset that follows the span.
func (s Span) End() int64 { return s.Offset + s.Length }

// Between returns the span from one offset up to another.
func Between(from, to int64) Span { return Span{from, to - from} }

// Overlap returns what s and o share. Its length is 0 or less if that is nothing.
func (s Span) Overlap(o Span) Span { return Between(max(s.Offset, o.Offset), min(s.End(), o.End())) }

// A Partition is numbered as Linux does it. Its name is foreign text.
type Partition struct {
	Number int    `json:"number"`
	Name   string `json:"name,omitempty"`
	Span
}

func (p Partition) String() string {
	if p.Name == "" {
		return fmt.Sprintf("partition %d", p.Number)
	}
	return fmt.Sprintf("partition %d (%s)", p.Number, p.Name)
}

// place names one of a table's volumes.
func (p Partition) place() string {
	if p.Number == 0 {
		return "the disk"
	}
	return p.String()
}

// A Table is a disk's partitions, and the places without which it does not boot.
type Table struct {
	Partitions []Partition
	// Head is the start of the disk. Backup is empty unless there is a GPT.
	Head, Backup Span

	readOnly []int // The numbers of the partitions that the table marks so.
}

// volumes returns where file systems may be: in the partitions, or on the whole of a disk with no table.
func (t Table) volumes(size int64) []Partition {
	if len(t.Partitions) == 0 && t.Backup.Length == 0 {
		return []Partition{{Span: Span{0, size}}}
	}
	return t.Partitions
}

// SectorSize returns the sector size that an image file was made for.
func SectorSize(r io.ReaderAt, size int64) int64 {
	signed := func(off int64) bool {
		b, err := read(r, off, 8)
		return err == nil && string(b) == gptMagic
	}
	if size%4096 == 0 && !signed(512) && signed(4096) {
		return 4096
	}
	return 512
}

// ReadTable reads a GPT or an MBR. A disk with neither has no partitions. Nor has a disk that is as a
// whole a member of a RAID array, since the table at its start describes the array.
func ReadTable(r io.ReaderAt, size, sector int64) (Table, error) {
	raid, err := findRAID(r, size, sector)
	if err != nil {
		return Table{}, err
	}
	t, err := readTable(r, size, sector)
	holdsMetadata := func(p Partition) bool { return p.Offset <= raid && raid < p.End() }
	// An array is smaller than its member, so a GPT that reaches the disk's end is the disk's own.
	ownTable := err == nil && (t.Backup.End() == size || slices.ContainsFunc(t.Partitions, holdsMetadata))
	if raid >= 0 && !ownTable {
		return Table{Head: t.Head}, nil
	}
	return t, err
}

func readTable(r io.ReaderAt, size, sector int64) (Table, error) {
	t := Table{Head: Span{0, min(size, max(minHead, 2*sector))}}
	if size < 2*sector {
		return t, nil
	}
	start, err := read(r, 0, min(size, maxHead))
	if err != nil {
		return t, err
	}
	if g, ok := parseGPT(start, sector); ok {
		t.Head.Length = max(t.Head.Length, g.entries.End())
		t.Partitions, t.Backup, t.readOnly = g.partitions(), g.backup(), g.readOnly()
	} else if t.Partitions, err = readMBR(r, start, size, sector); err != nil {
		return t, err
	}
	if t.Backup.End() > size || slices.ContainsFunc(t.Partitions, func(p Partition) bool { return p.End() > size }) {
		return t, ErrCutShort
	}
	return t, nil
}

func read(r io.ReaderAt, off, length int64) ([]byte, error) {
	b := make([]byte, length)
	if n, err := r.ReadAt(b, off); n < len(b) {
		return nil, err
	}
	return b, nil
}
