//go:build linux

package workdir

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"playpen/internal/protocol/job"
	"playpen/storage/tree"
)

// maxVisited bounds the search of a working folder, however much the job put there.
const maxVisited = 3 * tree.MaxFiles

// A found is something in a working folder that is not itself a folder.
type found struct {
	fs.FileInfo
	// folder holds it, and path leads to it from the top.
	folder *os.Root
	path   string
}

// A walker searches a folder that a job may still be changing. It never uses a path of more than one part,
// and each folder that it opens lies within the one before, so no link can lead it outside.
type walker struct {
	globs []string
	// withTools also searches the folders of tools, and unlock opens those that the job has closed to their owner.
	withTools, unlock bool

	// since is when the job began, if only what has changed from then on matters.
	since time.Time
	// prune, if set, passes over an entry. It is told whether that belongs to a tool.
	prune func(f found, isTools bool) bool

	visit func(found)
	// tooDeep gets what lies past the limits of a path, and skip what cannot be searched.
	tooDeep func(found)
	skip    func(name string, reason error)
	visited int
}

// walk takes a folder's files before its subfolders, so that the limits fall on the deepest.
func (w *walker) walk(folder *os.Root, dir string) {
	entries, err := w.list(folder)
	if err != nil {
		w.skip(dir, err)
	}
	has := func(name string) bool {
		_, err := folder.Lstat(name)
		return err == nil
	}
	prefix := strings.TrimPrefix(dir+"/", "./")
	for _, e := range entries {
		f := found{e, folder, prefix + e.Name()}
		switch {
		case !w.withTools && belongsToTool(f.path, e.IsDir(), w.globs, has):
		case w.prune != nil && w.prune(f, belongsToTool(f.path, e.IsDir(), nil, has)):
		case !e.IsDir() && !job.Collects(w.globs, f.path):
		case len(f.path) > tree.MaxPathBytes || strings.Count(f.path, "/") >= tree.MaxDepth:
			w.tooDeep(f)
		case e.IsDir():
			w.descend(f)
		default:
			w.visit(f)
		}
	}
}

func (w *walker) descend(f found) {
	if w.unlock && f.Mode()&0o700 != 0o700 {
		_ = f.folder.Chmod(f.Name(), f.Mode()|0o700)
	}
	// With the dot, it is opened as a folder only. It may have become a named pipe, which would never open.
	folder, err := f.folder.OpenRoot(f.Name() + "/.")
	if errors.Is(err, fs.ErrNotExist) {
		return
	} else if err != nil {
		if changeTime(f).After(w.since) { // One that was closed before must not fail every later command.
			w.skip(f.path, err)
		}
		return
	}
	defer folder.Close()
	w.walk(folder, f.path)
}

func (w *walker) list(folder *os.Root) ([]fs.FileInfo, error) {
	f, err := folder.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.Readdir(max(maxVisited-w.visited, 0) + 1)
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	w.visited += len(entries)
	if w.visited > maxVisited && len(entries) > 0 {
		err = fmt.Errorf("not searched to the end, past the limit of %d entries", maxVisited)
		entries = slices.DeleteFunc(entries, fs.FileInfo.IsDir)
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int {
		return cmp.Or(cmp.Compare(a.Mode()&fs.ModeDir, b.Mode()&fs.ModeDir), strings.Compare(a.Name(), b.Name()))
	})
	return entries, err
}
