// Package provisioning captures a disk as a golden image, compares a disk with
// one, and repairs what differs. docs/reference/formats.md describes the formats.
package provisioning

import (
	"context"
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
	Name string `json:"name"`
	// For is the one machine that may read it from the host, if any. It may hold that machine's key.
	For        string `json:"for,omitempty"`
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
	if i.For != "" {
		if err := share.CheckName(i.For); err != nil {
			return err
		}
	}
	return share.CheckName(i.Name)
}

// VerifyImage checks that one of the trusted keys signed bundle, and that it is the image that name asks for.
func VerifyImage(bundle []byte, name share.Name, trusted ...signing.PublicKey) (signing.Verified[Image], error) {
	image, err := signing.Verify[Image](bundle, trusted...)
	if err == nil {
		err = name.Check(image.Predicate().Name, image.Pin())
	}
	if err != nil {
		return signing.Verified[Image]{}, fmt.Errorf("cannot trust the image %s: %w; capture it again", name.Base, err)
	}
	return image, nil
}

// OpenImage looks an image up in a share, and verifies it.
func OpenImage(
	ctx context.Context, s share.Share, name share.Name, trusted ...signing.PublicKey,
) (image signing.Verified[Image], _ error) {
	item, err := s.Lookup(share.Images, name)
	if err != nil {
		return image, fmt.Errorf("the image %w", err)
	}
	bundle, err := storage.ReadAll(ctx, s.Blobs(), item.Bundle, signing.MaxBundleSize)
	if err != nil {
		return image, fmt.Errorf("cannot trust the image %s: %w; capture it again", name.Base, err)
	}
	return VerifyImage(bundle, name, trusted...)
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
