// Package catalog lists golden images, and verifies and restores disks from them. It needs no private
// key, and is the same on a host, which reads its own share, and on a rescue stick, which dials the host.
package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// An Image is a golden image whose signature has been checked.
type Image = signing.Verified[provisioning.Image]

// A Catalog is where images are read from.
type Catalog interface {
	Images(context.Context) ([]string, error)
	// Image verifies an image, and says where its content is.
	Image(share.Name) (Image, storage.Source, error)
}

// Open verifies NAME or NAME@sha256:HEX, and says where its content is.
func Open(from Catalog, name string) (Image, storage.Source, error) {
	parsed, err := share.ParseName(name)
	if err != nil {
		return Image{}, nil, err
	}
	return from.Image(parsed)
}

// Local is the Catalog of this computer's own share.
type Local struct{ Host home.Host }

// Images implements Catalog.
func (l Local) Images(context.Context) ([]string, error) { return l.Host.Share().Names(share.Images) }

// Image implements Catalog.
func (l Local) Image(name share.Name) (Image, storage.Source, error) {
	if _, err := l.Host.Share().Lookup(share.Images, name); err != nil {
		return Image{}, nil, l.Explain(name.String(), err)
	}
	key, err := l.Host.Keys().PublicKey(home.SigningKey)
	if err != nil {
		return Image{}, nil, err
	}
	image, err := provisioning.OpenImage(context.Background(), l.Host.Share(), name, key)
	return image, l.Host.Share().Blobs(), err
}

// Explain rewords the error for an image that is missing. It names the home folder, because sudo tends to change it.
func (l Local) Explain(name string, err error) error {
	if errors.Is(err, share.ErrNotFound) {
		return fmt.Errorf("there is no image %s in %s; see `playpen-reimage list`", name, l.Host)
	}
	return err
}

// A Summary is an image as the commands report it.
type Summary struct {
	provisioning.Image
	Pinned string `json:"pinned"`
	// Replaced is the version that had the name until this one was stored.
	Replaced string `json:"replaced,omitempty"`
	// Error says why List could not verify it.
	Error string `json:"error,omitempty"`
}

// Columns is the heading of a table of summaries.
const Columns = "NAME\tSIZE\tSTORED\tSECTOR\tFOR\tPINNED"

// Row returns the cells under Columns.
func (s Summary) Row() []string {
	if s.Error != "" {
		return []string{s.Name, "-", "-", "-", "-", s.Error}
	}
	sector := strconv.FormatInt(s.SectorSize, 10)
	return []string{s.Name, text.Size(s.Size), text.Size(s.Stored), sector, cmp.Or(s.For, "-"), s.Pinned}
}

// List describes every image. One that cannot be verified is listed with the reason, and hides no other.
func List(ctx context.Context, from Catalog) ([]Summary, error) {
	names, err := from.Images(ctx)
	if err != nil {
		return nil, err
	}
	var all []Summary
	for _, name := range names {
		image, _, err := Open(from, name)
		if err != nil {
			all = append(all, Summary{Image: provisioning.Image{Name: name}, Error: err.Error()})
			continue
		}
		all = append(all, Summary{Image: image.Predicate(), Pinned: share.Name{Base: name, Pin: image.Pin()}.String()})
	}
	return all, nil
}
