package doctor

import (
	"context"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"

	"playpen/internal/cli/catalog"
	"playpen/internal/protocol/text"
	"playpen/provisioning"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// remedies say how each kind of thing in the share is mended.
var remedies = map[share.Kind]string{
	share.Scripts:    "publish it again",
	share.Images:     "capture or rebuild it",
	share.Wheels:     "remove it with `playpen wheels remove`, and add its packages again",
	share.Containers: "add it again with `playpen containers add`",
	share.Runners:    "run `playpen upgrade` again",
	share.Kept:       "stop the live workspace that uses it",
}

// A shareCheck looks for each blob once.
type shareCheck struct {
	*doctor
	seen map[storage.Digest]error
}

// checkShare looks for all that each version of each name needs.
func (d *doctor) checkShare(ctx context.Context) {
	release, err := d.HoldShare(ctx)
	if err != nil {
		return
	}
	defer release()
	versions, err := d.Share.Versions()
	if !d.passes("share", err, "put the share back from a backup") {
		return
	}
	c, before := shareCheck{d, map[storage.Digest]error{}}, len(d.findings)
	for _, v := range versions {
		if v.Kind == share.Rotations {
			continue
		}
		if err := c.checkVersion(ctx, v); err != nil && ctx.Err() == nil {
			c.report(v, err)
		}
	}
	if d.deep {
		c.checkOthers(ctx)
	}
	switch {
	case len(d.findings) > before:
	case d.deep:
		d.ok("share", "all of its %s match their digests", text.Count(len(c.seen), "file"))
	default:
		d.ok("share", "no file that is in use is missing; --deep also checks their content")
	}
}

// report counts damage to a version that a newer one has replaced as a warning.
func (c shareCheck) report(v share.Version, err error) {
	current, _ := c.Share.Lookup(v.Kind, share.Name{Base: v.Pinned.Base})
	status, name, fix := faulty, v.Pinned.Base, remedies[v.Kind]
	if current.Pinned != v.Pinned {
		status, name, fix = warning, v.Pinned.String(), "use its current version"
	}
	c.add(status, "share", fix+", or put the share back from a backup", "%s/%s is damaged: %v", v.Kind, name, err)
}

func (c shareCheck) checkVersion(ctx context.Context, v share.Version) error {
	if err := storage.Copy(ctx, io.Discard, c.Share.Blobs(), v.Bundle); err != nil {
		return err
	}
	needed, err := c.neededBy(ctx, v)
	if err != nil {
		return err
	}
	c.seen[v.Bundle.Digest], c.seen[v.Index.Digest] = nil, nil
	var first error
	var damaged int
	for ref := range needed {
		if err := c.checkBlob(ctx, ref); err != nil {
			first, damaged = err, damaged+1
		}
	}
	for _, ref := range c.ingredientsOf(v) {
		if err := c.checkBlob(ctx, ref); err != nil {
			first, damaged = fmt.Errorf("its recipe: %w", err), damaged+1
		}
	}
	if damaged > 1 {
		return fmt.Errorf("%w, and %d more are missing or damaged", first, damaged-1)
	}
	return first
}

// ingredientsOf returns the files and the script of an image's recipe.
// Another check reports a ledger that cannot be read.
func (c shareCheck) ingredientsOf(v share.Version) []storage.Ref {
	l, err := c.Ledger()
	if err != nil || v.Kind != share.Images {
		return nil
	}
	recipe, _ := l.RecipeOf(v.Pinned.String())
	return slices.DeleteFunc([]storage.Ref{recipe.Archive, recipe.Script},
		func(ref storage.Ref) bool { return ref.Size == 0 })
}

// neededBy returns the chunks of an image, or else the files of a tree.
func (c shareCheck) neededBy(ctx context.Context, v share.Version) (iter.Seq[storage.Ref], error) {
	if v.Kind == share.Images {
		if _, _, err := catalog.Open(catalog.Local{Host: c.Home}, v.Pinned.String()); err != nil {
			return nil, err
		}
		index, err := provisioning.ReadIndex(ctx, c.Share.Blobs(), v.Index)
		if err != nil {
			return nil, err
		}
		return index.Chunks(), nil
	}
	index, err := tree.Read(ctx, c.Share.Blobs(), v.Index)
	return func(yield func(storage.Ref) bool) {
		for _, e := range index.Entries() {
			if e.Content.Size > 0 && !yield(e.Content) {
				return
			}
		}
	}, err
}

func (c shareCheck) checkBlob(ctx context.Context, ref storage.Ref) error {
	if err, seen := c.seen[ref.Digest]; seen {
		return err
	}
	info, err := os.Lstat(c.Share.Blobs().Path(ref.Digest))
	if c.deep || err != nil || info.Size() != ref.Size {
		err = storage.Copy(ctx, io.Discard, c.Share.Blobs(), ref)
	}
	c.seen[ref.Digest] = err
	return err
}

// checkOthers reads the blobs that no name needs, such as the inputs of runs.
func (c shareCheck) checkOthers(ctx context.Context) {
	entries, _ := os.ReadDir(string(c.Share.Blobs()))
	var damaged []string
	for _, e := range entries {
		digest, err := storage.ParseDigest(e.Name())
		if _, seen := c.seen[digest]; err != nil || seen || ctx.Err() != nil {
			continue
		}
		c.seen[digest] = nil
		if found, err := storage.MeasureFile(c.Share.Blobs().Path(digest)); err != nil || found.Digest != digest {
			damaged = append(damaged, c.Share.Blobs().Path(digest))
		}
	}
	if len(damaged) > 0 {
		c.add(faulty, "share", "check this computer's disk, and delete that file; "+
			"the run that it was for can then not be reproduced",
			"there is damage in %s that no script, package or image uses, such as %s",
			text.Count(len(damaged), "file"), damaged[0])
	}
}
