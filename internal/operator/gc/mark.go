package gc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"playpen/internal/operator/source"
	"playpen/internal/protocol/job"
	"playpen/provisioning"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// A marker finds the content that is needed.
type marker struct {
	*collector
	needed map[storage.Digest]bool
	// read has the indexes whose content is marked.
	read map[storage.Ref]bool
	// position is how far the ledger has been read.
	position int64
	// released has the names of the removed packages that no live workspace uses any more.
	released []string
	// outdated has the versions that are to go, and staleRecipes the images whose recipes are.
	outdated     []share.Version
	staleRecipes []string
}

// mark marks what every published version and every live workspace needs, and what the runs need that are new since
// its last call.
func (m *marker) mark(ctx context.Context) error {
	versions, err := m.client.Share.Versions()
	if err != nil {
		return fmt.Errorf("no content was removed: %w", err)
	}
	live, err := m.ledger.LivePackages()
	if err != nil {
		return fmt.Errorf("no content was removed: %w", err)
	}
	keeper, err := m.newKeeper(ctx)
	if err != nil {
		return fmt.Errorf("no content was removed: %w", err)
	}
	m.released, m.outdated = nil, nil
	images := map[string]bool{}
	for _, v := range versions {
		if keeper.isOutdated(v) {
			m.outdated = append(m.outdated, v)
			continue
		}
		if v.Kind == share.Images {
			images[v.Pinned.String()] = true
		}
		isUsed := slices.ContainsFunc(live, func(name share.Name) bool { return name.Pin == v.Pinned.Pin })
		if v.Kind == share.Kept && !isUsed {
			m.released = append(m.released, v.Pinned.Base)
			continue
		}
		m.needed[v.Bundle.Digest] = true
		if v.Kind == share.Rotations {
			continue
		}
		err := m.markIndex(ctx, v.Index, v.Kind == share.Images)
		if storage.IsDamage(err) {
			err = fmt.Errorf("%w; add it again, or remove it", err)
		}
		if err != nil {
			return fmt.Errorf("no content was removed, as Playpen cannot tell what %s/%s needs: %w", v.Kind, v.Pinned, err)
		}
	}
	if err := errors.Join(m.markSources(ctx), m.markRecipes(images)); err != nil {
		return fmt.Errorf("no content was removed: %w", err)
	}
	m.position, err = m.ledger.Runs.Walk(m.position, func(run job.Run) error {
		if m.expired[run.ID] {
			return nil
		}
		m.Kept.add(run.StoredBytes)
		m.needed[run.Stdin.Digest] = true
		// A run whose index is damaged cannot start. Adding its input again restores the index and the files alike.
		err := m.markIndex(ctx, run.Index, false)
		if err != nil && !storage.IsDamage(err) {
			return fmt.Errorf("no content was removed, as Playpen cannot tell what run %s needs: %w", run.ID, err)
		}
		return ctx.Err()
	})
	return err
}

// markSources marks what each workspace was sent with --from, and what its last diff showed.
func (m *marker) markSources(ctx context.Context) error {
	workspaces, err := m.ledger.Workspaces()
	if err != nil {
		return err
	}
	for _, w := range workspaces {
		base, shown, err := source.Needs(m.client.Home, w.Workspace)
		if err == nil && base.Size > 0 {
			err = m.markIndex(ctx, base, false)
		}
		if err != nil && !storage.IsDamage(err) {
			return err
		}
		for _, content := range shown {
			m.needed[content.Digest] = true
		}
	}
	return nil
}

// forgetReleased removes the records of the released packages. Call it before their content is removed.
func (m *marker) forgetReleased() error {
	if m.DryRun {
		return nil
	}
	for _, name := range m.released {
		if err := m.client.Share.Remove(share.Kept, name); err != nil {
			return err
		}
	}
	return nil
}

// markIndex marks an index and all that it lists: the chunks of an image, or else the files of a tree.
func (m *marker) markIndex(ctx context.Context, ref storage.Ref, isImage bool) error {
	if m.read[ref] {
		return nil
	}
	if isImage {
		index, err := provisioning.ReadIndex(ctx, m.client.Share.Blobs(), ref)
		if err != nil {
			return err
		}
		for chunk := range index.Chunks() {
			m.needed[chunk.Digest] = true
		}
	} else {
		index, err := tree.Read(ctx, m.client.Share.Blobs(), ref)
		if err != nil {
			return err
		}
		for _, e := range index.Entries() {
			m.needed[e.Content.Digest] = true
		}
	}
	m.needed[ref.Digest], m.read[ref] = true, true
	return nil
}
