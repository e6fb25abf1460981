// Package wheels gathers Python packages for another machine. It runs none of their code.
package wheels

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/provisioning/site"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Request says what to add to a set.
type Request struct {
	Platform job.Platform
	// Packages are requirements or .whl files.
	Packages []string
	// Files are requirements files, and Constraints are constraints files. Each is a path, a URL, or "-" for Stdin.
	Files, Constraints []string
	Stdin              io.Reader
	// Options are more of pip's, such as --index-url=URL.
	Options []string
	// Have is the set so far, whose content is in the share.
	Have []tree.Entry
}

// Gather durably stores the wheels of r, and returns the whole new set. What the set has
// already stays at its version unless the request needs another. The notes are for the
// user, and say why a package is not at its newest version.
func Gather(ctx context.Context, r Request, blobs storage.Blobs) (_ []tree.Entry, notes []string, _ error) {
	temp, err := os.MkdirTemp("", "playpen-wheels-")
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = os.RemoveAll(temp) }()
	args, err := r.arguments(temp)
	if err != nil {
		return nil, nil, err
	}
	had, fresh, pins := filepath.Join(temp, "had"), filepath.Join(temp, "fresh"), filepath.Join(temp, "pins.txt")
	if err := restore(ctx, r.Have, blobs, had, pins); err != nil {
		const advice = "remove it with `playpen wheels remove`, and add its packages again"
		return nil, nil, fmt.Errorf("the set so far: %w; %s", err, advice)
	}
	args = append([]string{"--find-links", had}, args...)
	notes, err = download(ctx, r.Platform, fresh, append([]string{"--constraint", pins}, args...)...)
	if err != nil && len(r.Have) > 0 && ctx.Err() == nil {
		if err := os.RemoveAll(fresh); err != nil {
			return nil, nil, err
		}
		notes, err = download(ctx, r.Platform, fresh, args...)
	}
	if err != nil {
		return nil, nil, nameCopies(err, temp)
	}
	files, replaced, err := merge(had, fresh)
	if err == nil && replaced { // The wheels that stay may need the versions that were replaced.
		offline := []string{"--no-index", "--find-links", had, "--find-links", fresh}
		_, err = download(ctx, r.Platform, filepath.Join(temp, "check"), slices.Concat(offline, files)...)
	}
	if err == nil {
		err = site.Check(ctx, files)
	}
	if err != nil {
		return nil, nil, err
	}
	entries, err := store(ctx, files, blobs)
	return entries, notes, err
}

// restore puts a set's wheels into dir, and their versions into the file pins.
func restore(ctx context.Context, have []tree.Entry, src storage.Source, dir, pins string) error {
	index, err := tree.New(have)
	if err != nil {
		return err
	}
	var lines strings.Builder
	for _, w := range List(have) {
		fmt.Fprintln(&lines, w.Wheel)
	}
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(pins, []byte(lines.String()), 0o600)); err != nil {
		return err
	}
	return index.Unpack(ctx, dir, src)
}

// merge returns the wheels in fresh, and those in had that are of other projects.
func merge(had, fresh string) (files []string, replaced bool, _ error) {
	versions := map[string]string{}
	for _, dir := range []string{fresh, had} {
		entries, _ := os.ReadDir(dir)
		for _, e := range entries {
			w, err := job.ParseWheel(e.Name())
			if err != nil {
				return nil, false, err
			}
			if version, there := versions[w.Name]; there {
				replaced = replaced || version != w.Version
			} else {
				versions[w.Name] = w.Version
				files = append(files, filepath.Join(dir, e.Name()))
			}
		}
	}
	if len(files) == 0 {
		return nil, false, errors.New("the requirements name no package for this platform; add one")
	}
	return files, replaced, nil
}

func store(ctx context.Context, files []string, blobs storage.Blobs) (entries []tree.Entry, _ error) {
	batch, err := blobs.Begin()
	if err != nil {
		return nil, err
	}
	defer batch.Discard()
	for _, file := range files {
		ref, err := storage.MeasureFile(file)
		if err == nil {
			err = batch.Add(ctx, storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
				f, err := os.Open(file)
				if err != nil {
					return err
				}
				defer f.Close()
				return storage.Stream(f).CopyTo(ctx, w, ref)
			}), ref)
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, tree.Entry{Path: filepath.Base(file), Kind: tree.File, Content: ref})
	}
	return entries, batch.Commit()
}

// A File is one wheel of a set.
type File struct {
	job.Wheel
	File string `json:"file"`
	storage.Ref
}

// List describes the entries of a set's index.
func List(entries []tree.Entry) (files []File) {
	for _, e := range entries {
		if w, err := job.ParseWheel(e.Path); err == nil {
			files = append(files, File{w, e.Path, e.Content})
		}
	}
	slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Name, b.Name) })
	return files
}
