package provisioning

import (
	"context"
	"errors"
	"fmt"

	"playpen/internal/protocol/text"
	"playpen/provisioning/internal/disk"
	"playpen/signing"
	"playpen/storage"
)

// Options change how a disk is verified or restored. All are optional.
type Options struct {
	// Quick leaves out free space and the disk beyond the image.
	Quick    bool
	Progress Progress
	// Confirm is asked before a restore compares a target that holds something.
	// Its error ends the restore.
	Confirm func(Target) error
}

// Verify compares a block device or a file with an image. It writes nothing, and
// fetches only the index, and for a smaller target the one chunk that its end may cut.
func Verify(
	ctx context.Context, image signing.Verified[Image], src storage.Source, path string, o Options,
) (Report, error) {
	doc, err := readSigned(ctx, image, src)
	if err != nil {
		return Report{}, err
	}
	d, err := disk.Open(path, false)
	if err != nil {
		return Report{}, err
	}
	defer d.Close()
	doc, leftOut, err := doc.fitTo(ctx, src, path, d)
	if err != nil {
		return Report{}, err
	}
	s, err := doc.survey(ctx, new(scratches), d, d.Size, o, false)
	s.report.BytesLeftOut = leftOut
	return s.report, err
}

func readSigned(ctx context.Context, verified signing.Verified[Image], src storage.Source) (document, error) {
	image := verified.Predicate()
	if image.Validate() != nil {
		return document{}, errors.New("the image has not been verified")
	}
	x, err := ReadIndex(ctx, src, image.Index)
	if err != nil {
		return document{}, withRecaptureHint(err)
	}
	described := x.Image(image.Name)
	described.For = image.For
	if described != image {
		return document{}, fmt.Errorf("the index of %s disagrees with its signed statement; capture the image again",
			image.Name)
	}
	return x.doc, nil
}

// withRecaptureHint adds the next step to an error about stored content.
func withRecaptureHint(err error) error {
	if storage.IsDamage(err) {
		return fmt.Errorf("%w; capture the image again to repair the share", err)
	}
	return err
}

// checkFits says why the image cannot go on target, if it cannot.
func (d document) checkFits(path string, target *disk.Disk) error {
	needed := d.smallest()
	sector := target.SectorSize
	switch {
	case target.Size < needed:
		next := "use a larger disk"
		if sector == 0 {
			next = "if it is the right file, delete it and restore it anew"
		}
		return fmt.Errorf("%s is too small: it has %d bytes, and the image needs %d (%s); %s",
			path, target.Size, needed, text.Size(needed), next)
	case sector != 0 && sector != d.SectorSize:
		return fmt.Errorf("%s has a sector size of %d bytes, and the image was made for %d; "+
			"use an image of a disk like this one", path, sector, d.SectorSize)
	case sector != 0 && d.Size%sector != 0:
		return fmt.Errorf("the image is not a whole number of sectors, so it is not of a disk like %s; "+
			"restore it to a file", path)
	}
	return nil
}

// A survey is what comparing a disk found.
type survey struct {
	tables []piece // The one at the start of the disk is first.
	drift  []piece
	unread []piece // Free space that is to be zeroed without a look.
	report Report
}

// survey compares m with the image. With offload, long runs of free space are left unread.
func (d document) survey(
	ctx context.Context, c *scratches, m medium, size int64, o Options, offload bool,
) (s survey, err error) {
	var read []piece
	var skipped int64
	for _, e := range d.plan(size) {
		p := piece{e.Span, e}
		switch {
		case e.Kind == kindFree && o.Quick:
			skipped += e.Length
		case e.Kind == kindFree && offload && e.Length >= blankRead:
			s.unread = append(s.unread, p)
		case e.Kind == kindTable:
			s.tables = append(s.tables, p)
			fallthrough
		default:
			read = append(read, p)
		}
	}
	if s.drift, err = compare(ctx, c, m, read, o.Progress.meter("comparing", totalOf(read))); err != nil {
		return survey{}, err
	}
	s.report = d.report(s.drift)
	s.report.Size, s.report.Quick = size, o.Quick
	s.report.BytesCompared, s.report.BytesSkipped = totalOf(read), skipped
	return s, nil
}
