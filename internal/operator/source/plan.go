package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/protocol/refusal"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Plan is what has to be done to the user's folder for some changes. Close it.
type Plan struct {
	Diff
	source *Source
	folder folder
	// steps leaves out the changes that the folder has already.
	steps []step
}

// A step replaces what is at one path.
type step struct {
	path string
	// there is nil if nothing is, and result is zero if nothing is to be.
	there  fs.FileInfo
	result tree.Entry
	// The result's content is in the share, unless it is merged, or the user's own with another mode.
	merged   []byte
	keepsOwn bool
}

// A conflict says why a change does not fit the user's folder.
type conflict string

func (c conflict) Error() string { return string(c) }

// Plan works out how to write the changes that were last shown, or those of them that are at or below paths.
// It writes nothing, and refuses if any of them conflicts with the user's own files.
func (s *Source) Plan(ctx context.Context, paths []string) (*Plan, error) {
	changes, err := s.choose(paths)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(s.Folder())
	if err != nil {
		return nil, fmt.Errorf("%w; put the folder back, or name its new place with `playpen start --from`", err)
	}
	p := &Plan{Diff: Diff{changes, s.client.Share.Blobs()}, source: s}
	p.folder = folder{Root: root, home: s.client.Home, deleted: map[string]bool{}, spellings: newSpellings(s.base)}
	for _, c := range changes {
		p.folder.deleted[c.Path] = !c.New.Exists()
	}
	var conflicts []string
	for _, c := range changes {
		err := p.add(ctx, c)
		if errors.As(err, new(conflict)) {
			conflicts = append(conflicts, fmt.Sprintf("%s (%v)", quote(c.Path), err))
		} else if err != nil {
			p.Close()
			return nil, fmt.Errorf("nothing was written: %w", err)
		}
	}
	if len(conflicts) > 0 {
		p.Close()
		return nil, refusal.Conflict.With(refusal.Fields{"conflicts": nameSome(conflicts, ", ")})
	}
	return p, nil
}

// Close lets go of the folder.
func (p *Plan) Close() { p.folder.Close() }

func (s *Source) choose(paths []string) ([]tree.Change, error) {
	if len(paths) == 0 {
		return slices.Clone(s.record.Shown), nil
	}
	chosen := map[string]bool{}
	for _, given := range paths {
		wanted, found := path.Clean(given), false
		if path.IsAbs(wanted) {
			wanted, _ = filepath.Rel(s.Folder(), wanted)
		}
		for _, c := range s.record.Shown {
			if wanted == "." || strings.HasPrefix(c.Path+"/", wanted+"/") {
				chosen[c.Path], found = true, true
			}
		}
		if !found || given == "" {
			return nil, fmt.Errorf("nothing was written, as the last diff has no change to %q; spell it as the diff does", given)
		}
	}
	return slices.DeleteFunc(slices.Clone(s.record.Shown), func(c tree.Change) bool { return !chosen[c.Path] }), nil
}

// add decides about one change, from what was sent, what the workspace has, and what the user has now.
func (p *Plan) add(ctx context.Context, c tree.Change) error {
	there, yours, err := p.folder.look(c)
	if err != nil {
		return err
	}
	next := step{path: c.Path, there: there, result: c.New}
	mergedBefore, wasMerging := p.source.record.Merged[c.Path]
	switch {
	case yours == c.New, wasMerging && yours.Content == mergedBefore:
		return nil
	case c.New.Kind == tree.Link && p.folder.leadsOut(c.Path, c.New.Target):
		return conflict("a link that would lead out of the folder")
	case yours == c.Old:
	case !c.Old.Exists():
		return conflict("you have a file of that name, which was not sent")
	case !yours.Exists():
		return conflict("you have deleted it")
	case !c.New.Exists():
		return conflict("you have changed it, and the workspace has deleted it")
	case !yours.IsFile() || !c.Old.IsFile() || !c.New.IsFile():
		return conflict("you have changed it too")
	default:
		if err := p.combine(ctx, c, yours, &next); err != nil {
			return err
		}
	}
	p.steps = append(p.steps, next)
	return nil
}

// combine gives a step the changes of both sides to one file.
func (p *Plan) combine(ctx context.Context, c tree.Change, yours tree.Entry, next *step) error {
	if c.New.Kind == c.Old.Kind {
		next.result.Kind = yours.Kind
	}
	switch {
	case yours.Content == c.Old.Content || yours.Content == c.New.Content:
		return nil
	case c.New.Content == c.Old.Content:
		next.result.Content, next.keepsOwn = yours.Content, true
		return nil
	case max(yours.Content.Size, c.Old.Content.Size, c.New.Content.Size) > maxTextSize:
		return conflict("you have changed it too, and it is too large to merge")
	}
	base, baseErr := p.read(ctx, c.Old)
	theirs, theirErr := p.read(ctx, c.New)
	own, ownErr := storage.ReadAll(ctx, p.folder.content(c.Path), yours.Content, maxTextSize)
	if err := cmp.Or(baseErr, theirErr, ownErr); err != nil {
		return err
	}
	merged, ok := merge(base, own, theirs)
	if !ok {
		return conflict("you have changed the same lines")
	}
	next.merged, next.result.Content = append([]byte{}, merged...), storage.RefOf(merged)
	return nil
}
