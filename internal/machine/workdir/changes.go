//go:build linux

package workdir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"unicode/utf8"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/pattern"
	"playpen/storage"
	"playpen/storage/tree"
)

// AddDifferences compares the working folder with base, and copies each file whose content is new.
// What it cannot read counts as a dropped output, so that it is never taken for deleted.
func (s *Snapshot) AddDifferences(
	ctx context.Context, box *sandbox.Sandbox, base *tree.Index, ignored pattern.Rules,
) (job.Changes, error) {
	var answer job.Changes
	seen := map[string]bool{}
	w := &walker{withTools: true, skip: s.Skip}
	w.prune = func(f found, isTools bool) bool {
		_, wasSent := base.Find(f.path)
		wasSent = wasSent || len(base.Below(f.path)) > 0
		return ctx.Err() != nil || !wasSent && (isTools || ignored.Ignores(f.path, f.IsDir()))
	}
	leaveOut := func(f found, reason string) {
		if len(answer.LeftOut) < job.MaxSkipped {
			answer.LeftOut = append(answer.LeftOut, job.Skipped{Path: f.path, Reason: reason})
		}
	}
	w.tooDeep = func(f found) { leaveOut(f, "its path is too long") }
	w.visit = func(f found) {
		old, _ := base.Find(f.path)
		now, err := s.addIfNew(ctx, f, old)
		switch {
		case errors.Is(err, errNotText):
			seen[f.path] = true
			leaveOut(f, err.Error())
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			s.Skip(f.path, err)
		case now.Exists():
			seen[f.path] = true
			if now != old {
				answer.Changes = append(answer.Changes, tree.Change{Path: f.path, New: now})
			}
		}
	}
	err := box.WithAccess(func(a sandbox.Access) error { return walkAt(a, ".", w) })
	for _, e := range base.Entries() {
		if e.Exists() && !seen[e.Path] {
			answer.Changes = append(answer.Changes, tree.Change{Path: e.Path})
		}
	}
	return answer, err
}

var errNotText = errors.New("its name or its target is not UTF-8")

// addIfNew describes a file, and copies it unless it has the content of old.
func (s *Snapshot) addIfNew(ctx context.Context, f found, old tree.Entry) (tree.Entry, error) {
	now, err := describe(f, old)
	switch {
	case !utf8.ValidString(f.path + "/" + now.Target):
		return now, errNotText
	case err != nil || !now.IsFile() || old.IsFile() && now.Content == old.Content:
		return now, err
	}
	file, err := f.folder.OpenFile(f.Name(), openToRead, 0)
	if err != nil {
		return now, err
	}
	defer file.Close()
	info, err := sandbox.CheckReadable(file)
	if err != nil {
		return now, err
	}
	// The digest is that of the copy, since the file may be changing.
	copied := storage.NewHasher()
	err = s.Add(ctx, filepath.Join("content", strconv.Itoa(len(s.Files))), io.TeeReader(file, copied), info.Size())
	now.Content = copied.Ref()
	return now, err
}

// describe returns the entry of a file or a link, and a zero one for anything else. It reads a file only if that has
// the size of one of the candidates, and otherwise leaves its digest out.
func describe(f found, candidates ...tree.Entry) (tree.Entry, error) {
	if f.Mode().Type() == fs.ModeSymlink {
		target, err := f.folder.Readlink(f.Name())
		return tree.Entry{Path: f.path, Kind: tree.Link, Target: target}, err
	}
	if !f.Mode().IsRegular() {
		return tree.Entry{}, nil
	}
	e := tree.Entry{Path: f.path, Kind: tree.File}
	if f.Mode()&0o100 != 0 {
		e.Kind = tree.Executable
	}
	for _, candidate := range candidates {
		if candidate.IsFile() && candidate.Content.Size == f.Size() {
			var err error
			e.Content, err = measureIn(f.folder, f.Name(), f.Size())
			return e, err
		}
	}
	return e, nil
}

// measureIn reads at most one byte more than size, so that a file that is growing is seen to differ.
func measureIn(folder *os.Root, name string, size int64) (storage.Ref, error) {
	file, err := folder.OpenFile(name, openToRead, 0)
	if err != nil {
		return storage.Ref{}, err
	}
	defer file.Close()
	if _, err := sandbox.CheckReadable(file); err != nil {
		return storage.Ref{}, fmt.Errorf("it was replaced while it was being read: %w", err)
	}
	return storage.Measure(io.LimitReader(file, size+1))
}
