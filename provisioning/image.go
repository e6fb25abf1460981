// Package provisioning captures a disk as a golden image, compares a disk with
// one, and repairs what differs. docs/images.md describes the formats.
package provisioning

import (
	"fmt"

	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// The limits of an image.
const (
	maxSize      = 16 << 40
	maxIndexSize = 256 << 20
	maxChunk     = 4 << 20
	// maxStored leaves room for a chunk that compression made longer.
	maxStored = maxChunk + 64<<10
)

// An Image is the signed statement about a golden image.
type Image struct {
	Name       string `json:"name"`
	Size       int64  `json:"size"`
	SectorSize int64  `json:"sector_size"`
	// Stored is the size of its distinct chunks, which other images may share.
	Stored int64       `json:"stored"`
	Index  storage.Ref `json:"index"`
}

// PredicateType implements signing.Predicate.
func (Image) PredicateType() string { return "urn:playpen:image:v1" }

// Subjects implements signing.Predicate.
func (i Image) Subjects() []signing.Subject {
	return []signing.Subject{{Name: "index.json", Digest: i.Index.Digest}}
}

// Validate implements signing.Predicate.
func (i Image) Validate() error {
	if i.Index.Size <= 0 || i.Index.Size > maxIndexSize {
		return fmt.Errorf("an index of %d bytes is outside the limit of 256 MiB", i.Index.Size)
	}
	if err := checkGeometry(i.Size, i.SectorSize); err != nil {
		return err
	}
	return share.CheckName(i.Name)
}

func checkGeometry(size, sector int64) error {
	switch {
	case size <= 0 || size > maxSize:
		return fmt.Errorf("a disk of %d bytes is outside the limit of 16 TiB", size)
	case sector < 512 || sector > 4096 || sector&(sector-1) != 0:
		return fmt.Errorf("a sector of %d bytes is not one of 512, 1024, 2048 and 4096", sector)
	}
	return nil
}
