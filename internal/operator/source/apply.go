package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"

	"playpen/internal/operator/client/ignore"
	"playpen/storage"
	"playpen/storage/tree"
)

// Apply carries the plan out, all of it or none. Every file is first written to a staging folder, beside a copy of
// the one that it replaces, and then takes its name in one step. So if the process is killed, each file is either
// the old or the new one, and the next plan has the steps that remain.
func (p *Plan) Apply(ctx context.Context) error {
	s := p.source
	base, err := s.base.With(p.Changes)
	if err != nil {
		return fmt.Errorf("nothing was written, as %w; apply that path too", err)
	}
	defer p.clearStaging()
	if err := p.prepare(ctx); err != nil {
		return fmt.Errorf("nothing was written: %w", err)
	}
	if err := p.takeAll(); err != nil {
		return err
	}
	for _, c := range p.Changes {
		if !c.New.Exists() {
			p.removeEmptyAbove(c.Path)
		}
	}
	if err := s.noteApplied(context.WithoutCancel(ctx), base, p.Changes); err != nil {
		return fmt.Errorf("the files were written, but that cannot be recorded: %w; fix that and apply again", err)
	}
	return nil
}

// prepare does all that can be done without changing a file of the user's.
func (p *Plan) prepare(ctx context.Context) error {
	// Deletions make room for the rest. Links come last, so that no file can be written through a new one.
	order := map[tree.Kind]int{tree.File: 1, tree.Executable: 1, tree.Link: 2}
	slices.SortStableFunc(p.steps, func(a, b step) int { return order[a.result.Kind] - order[b.result.Kind] })
	clear(p.folder.deleted) // From here on, only what is really gone counts as gone.
	if err := cmp.Or(p.stage(ctx), ctx.Err()); err != nil {
		return err
	}
	return p.noteMerges()
}

func (p *Plan) clearStaging() { _ = p.folder.RemoveAll(ignore.StagingFolder) }

// takeAll takes every step, or else takes back those that it has taken.
func (p *Plan) takeAll() error {
	for i, s := range p.steps {
		err := p.take(i)
		switch {
		case err == nil:
		case p.undo(i) == nil:
			return fmt.Errorf("nothing was written, because of %s (%w); fix that and apply again", quote(s.path), err)
		default:
			return fmt.Errorf("only some files were written, because of %s (%w); fix that and apply again", quote(s.path), err)
		}
	}
	return nil
}

func staged(which string, i int) string { return ignore.StagingFolder + "/" + which + strconv.Itoa(i) }

func (p *Plan) stage(ctx context.Context) error {
	if len(p.steps) == 0 {
		return nil
	}
	p.clearStaging()
	if err := p.folder.Mkdir(ignore.StagingFolder, 0o700); err != nil {
		return err
	}
	for i, s := range p.steps {
		if err := cmp.Or(p.keepOld(ctx, s, staged("old", i)), p.stageNew(ctx, s, staged("new", i))); err != nil {
			return fmt.Errorf("%s: %w", quote(s.path), err)
		}
	}
	return nil
}

func (p *Plan) keepOld(ctx context.Context, s step, name string) error {
	switch {
	case s.there == nil:
		return nil
	case !s.there.Mode().IsRegular():
		target, err := p.folder.Readlink(s.path)
		return cmp.Or(err, p.folder.Symlink(target, name))
	}
	err := p.create(name, 0o600, func(f *os.File) error {
		return cmp.Or(p.folder.content(s.path).CopyTo(ctx, f, storage.Ref{}), f.Chmod(s.there.Mode().Perm()))
	})
	return cmp.Or(err, p.folder.Chtimes(name, s.there.ModTime(), s.there.ModTime()))
}

func (p *Plan) stageNew(ctx context.Context, s step, name string) error {
	if s.result.Kind == tree.Link {
		return p.folder.Symlink(s.result.Target, name)
	} else if !s.result.IsFile() {
		return nil
	}
	from, mode := p.content, fs.FileMode(0o666)
	if s.merged != nil {
		from = storage.Stream(bytes.NewReader(s.merged))
	} else if s.keepsOwn {
		from = p.folder.content(s.path)
	}
	if s.result.Kind == tree.Executable {
		mode = 0o777
	}
	return p.create(name, mode, func(f *os.File) error {
		if s.there != nil && s.there.Mode().IsRegular() {
			if err := f.Chmod(withKind(s.there.Mode().Perm(), s.result.Kind)); err != nil {
				return err
			}
		}
		return cmp.Or(storage.Copy(ctx, f, from, s.result.Content), f.Sync())
	})
}

// withKind returns the user's own permissions, with those who may read allowed to execute or with nobody allowed to.
func withKind(mode fs.FileMode, kind tree.Kind) fs.FileMode {
	switch isExecutable := mode&0o100 != 0; {
	case isExecutable == (kind == tree.Executable):
		return mode
	case isExecutable:
		return mode &^ 0o111
	}
	return mode | 0o100 | mode&0o044>>2
}

func (p *Plan) create(name string, mode fs.FileMode, fill func(*os.File) error) error {
	f, err := p.folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return cmp.Or(fill(f), f.Close())
}

// noteMerges lets the next plan recognise a file that has been merged already.
func (p *Plan) noteMerges() error {
	record := &p.source.record
	for _, s := range p.steps {
		if s.merged == nil {
			continue
		}
		if record.Merged == nil {
			record.Merged = map[string]storage.Ref{}
		}
		record.Merged[s.path] = s.result.Content
	}
	return p.source.save()
}

var errChangedMeanwhile = errors.New("it has just changed, or its name differs from another's only in case")

// take carries out one step, if its path is still as the plan found it.
func (p *Plan) take(i int) error {
	s := p.steps[i]
	if err := p.folder.checkParents(s.path); err != nil && !errors.Is(err, errNoParent) {
		return err
	}
	now, err := p.folder.Lstat(s.path)
	switch {
	case s.there == nil && err == nil && now.IsDir():
		if err := p.removeEmpty(s.path); err != nil {
			return err
		}
	case s.there == nil && errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case !os.SameFile(now, s.there) || now.Size() != s.there.Size() || !now.ModTime().Equal(s.there.ModTime()):
		return errChangedMeanwhile
	}
	if !s.result.Exists() {
		return p.folder.Remove(s.path)
	}
	return p.move(staged("new", i), s.path)
}

// removeEmpty removes a folder that holds nothing but other such folders.
func (p *Plan) removeEmpty(dir string) error {
	entries, err := fs.ReadDir(p.folder.FS(), dir)
	for _, e := range entries {
		if e.IsDir() {
			err = cmp.Or(err, p.removeEmpty(dir+"/"+e.Name()))
		}
	}
	return cmp.Or(err, p.folder.Remove(dir))
}

func (p *Plan) move(from, to string) error {
	if err := p.folder.MkdirAll(path.Dir(to), 0o777); err != nil {
		return err
	}
	return p.folder.Rename(from, to)
}

// removeEmptyAbove removes the folders that a deletion has left empty, as git does.
func (p *Plan) removeEmptyAbove(name string) {
	if p.folder.checkParents(name) != nil {
		return
	}
	for dir := path.Dir(name); dir != "." && p.folder.Remove(dir) == nil; {
		dir = path.Dir(dir)
	}
}

// undo takes back the steps before that one.
func (p *Plan) undo(failed int) (err error) {
	for i, s := range slices.Backward(p.steps[:failed]) {
		if s.there == nil {
			err = errors.Join(err, p.folder.Remove(s.path))
			p.removeEmptyAbove(s.path)
		} else {
			err = errors.Join(err, p.move(staged("old", i), s.path))
		}
	}
	return err
}

// noteApplied records the new base, and what remains of the last diff.
func (s *Source) noteApplied(ctx context.Context, base *tree.Index, applied []tree.Change) error {
	if err := s.setBase(ctx, base); err != nil {
		return err
	}
	done := map[string]bool{}
	for _, c := range applied {
		done[c.Path] = true
		delete(s.record.Merged, c.Path)
	}
	s.record.Shown = slices.DeleteFunc(s.record.Shown, func(c tree.Change) bool { return done[c.Path] })
	if len(s.record.Shown) == 0 && len(applied) > 0 {
		s.record.Shown = nil
	}
	return s.save()
}
