package provisioning

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"playpen/provisioning/internal/disk"
	"playpen/provisioning/internal/layout"
	"playpen/signing"
	"playpen/storage"
)

// ErrUnfinished marks an error of Restore that came after its first write.
// After any other error, the target is as it was.
var ErrUnfinished = errors.New("the restore is unfinished, and the target may not boot until it is run again")

// A Target is what a restore is about to overwrite. Its strings are foreign text.
type Target struct {
	Path string
	// Model is empty for a file, and for a device that gives none.
	Model      string
	Size       int64
	Partitions []layout.Partition
	// LeftOut is what will be the report's BytesLeftOut.
	LeftOut int64
}

// Restore makes a block device or a file equal to an image, fetching and writing
// only what differs. A missing or empty file is given the image's size. When it
// returns nil, what it wrote is durable and has been read back. If it is killed,
// the target is untouched, complete or without a partition table.
func Restore(
	ctx context.Context, image signing.Verified[Image], src storage.Source, path string, o Options,
) (_ Report, err error) {
	doc, err := readSigned(ctx, image, src)
	if err != nil {
		return Report{}, err
	}
	d, undo, err := disk.OpenTarget(path, doc.Size)
	if err != nil {
		return Report{}, err
	}
	defer d.Close()
	defer func() {
		if undo != nil && err != nil && !errors.Is(err, ErrUnfinished) {
			undo()
		}
	}()
	doc, leftOut, err := doc.fitTo(ctx, src, path, d)
	if err != nil {
		return Report{}, err
	}
	if o.Confirm != nil && undo == nil {
		// A wrecked table is no reason to refuse, and what could be read of it still helps.
		table, _ := layout.ReadTable(d, d.Size, cmp.Or(d.SectorSize, layout.SectorSize(d, d.Size)))
		target := Target{Path: path, Model: d.Model, Size: d.Size, Partitions: table.Partitions, LeftOut: leftOut}
		if err := o.Confirm(target); err != nil {
			return Report{}, err
		}
	}
	r := repair{m: d, size: d.Size, sector: doc.SectorSize, offload: d.Offloads, room: maxHeld, o: o}
	report, err := r.run(ctx, doc, src)
	report.BytesLeftOut = leftOut
	if report.BytesWritten > 0 {
		d.Rescan()
	}
	return report, err
}

func unfinished(err error) error { return fmt.Errorf("%w; %w", err, ErrUnfinished) }
