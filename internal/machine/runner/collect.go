//go:build linux

package runner

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// maxVisited bounds the search of a working folder, however much the job put there.
const maxVisited = 3 * tree.MaxFiles

// A collector finds what a job created or changed. Every process of the job is
// dead by then, so nothing can be swapped for a link between a look and an open.
type collector struct {
	*scratch
	globs    []string
	room     int64
	overRoom string
	visited  int
	found    *outputs
	// dropped and special are the skipped files with content and without. Each list is capped, and its count is not.
	dropped, special           []wire.File
	droppedCount, specialCount int
}

// collect returns the outputs that match globs, if there are any, and fit in room bytes.
func (s *scratch) collect(globs []string, room int64, withMD5 bool) *outputs {
	c := &collector{scratch: s, globs: globs, room: room, found: &outputs{dir: s.work, withMD5: withMD5}}
	c.overRoom = "over the limit of " + text.Size(job.MaxOutputBytes) + " of outputs"
	if room < job.MaxOutputBytes {
		c.overRoom = "over what is left of this machine's machine_budget"
	}
	c.walk(".")
	c.found.cut(c.skip)
	c.found.skipped = c.skipped()
	return c.found
}

func (c *collector) skip(name string, reason error) {
	if pathErr, ok := errors.AsType[*fs.PathError](reason); ok {
		reason = pathErr.Err
	}
	list, count := &c.special, &c.specialCount
	if (job.Skipped{Reason: reason.Error()}).Dropped() {
		list, count = &c.dropped, &c.droppedCount
	}
	*count++
	if len(*list) < job.MaxSkipped {
		*list = append(*list, wire.File{Name: []byte(name[:min(len(name), tree.MaxPathBytes)]), Reason: reason.Error()})
	}
}

// skipped lists the dropped outputs first, so that no number of links can hide them.
func (c *collector) skipped() []wire.File {
	all := slices.Concat(c.dropped, c.special)
	unnamed := c.droppedCount + c.specialCount - job.MaxSkipped
	if unnamed <= 0 {
		return all
	}
	rest := fmt.Sprintf("and %d more", unnamed)
	if c.droppedCount <= job.MaxSkipped {
		rest = fmt.Sprint("and ", unnamed, job.SkippedMore)
	}
	return append(all[:job.MaxSkipped], wire.File{Name: []byte("…"), Reason: rest})
}

// walk takes a folder's files before its subfolders, so that the limits fall on the deepest.
func (c *collector) walk(dir string) {
	entries, err := c.list(dir)
	if err != nil {
		c.skip(dir, err)
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		switch {
		case isToolFolder(c.work, name, e, c.globs):
		case !e.IsDir() && !job.Collects(c.globs, name):
		case len(name) > tree.MaxPathBytes || strings.Count(name, "/") >= tree.MaxDepth:
			if c.changedByJob(e) {
				c.skip(name, fmt.Errorf("over the limit of %d bytes or %d levels in a path", tree.MaxPathBytes, tree.MaxDepth))
			}
		case e.IsDir():
			c.walk(name)
		default:
			if err := c.consider(name); err != nil {
				c.skip(name, err)
			}
		}
	}
}

// changedByJob keeps a path that is out of reach from failing every later run of its workspace.
func (c *collector) changedByJob(e fs.DirEntry) bool {
	info, err := e.Info()
	return err != nil || changeTime(info).After(c.dated)
}

func (c *collector) list(dir string) ([]fs.DirEntry, error) {
	full := filepath.Join(c.found.dir, dir)
	_ = openUp(full)
	f, err := os.Open(full)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(max(maxVisited-c.visited, 0) + 1)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if c.visited += len(entries); c.visited > maxVisited && len(entries) > 0 {
		err = fmt.Errorf("not searched to the end, past the limit of %d entries", maxVisited)
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int {
		return cmp.Or(cmp.Compare(a.Type()&fs.ModeDir, b.Type()&fs.ModeDir), strings.Compare(a.Name(), b.Name()))
	})
	if c.visited > maxVisited {
		entries = slices.DeleteFunc(entries, fs.DirEntry.IsDir)
	}
	return entries, err
}

func (c *collector) consider(name string) error {
	full := filepath.Join(c.found.dir, name)
	info, err := os.Lstat(full)
	switch {
	case err != nil:
		return err
	case c.stamps[name] == stampOf(info):
		return nil
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New(job.SkippedLink)
	case info.Mode()&fs.ModeNamedPipe != 0:
		return errors.New(job.SkippedPipe)
	case !info.Mode().IsRegular():
		return errors.New(job.SkippedSpecial)
	}
	if info.Mode()&0o400 == 0 {
		_ = os.Chmod(full, 0o600)
	}
	switch input, _ := c.inputs.Find(name); {
	case input.IsFile() && input.Content.Size == info.Size() && holds(full, input.Content):
		return nil
	case len(c.found.files) == job.MaxOutputs:
		return fmt.Errorf("over the limit of %d outputs", job.MaxOutputs)
	case info.Size() > c.room:
		return errors.New(c.overRoom)
	}
	c.room -= info.Size()
	c.found.files = append(c.found.files, wire.File{Name: []byte(name), Content: storage.Ref{Size: info.Size()}})
	return nil
}

func holds(path string, want storage.Ref) bool {
	got, err := storage.MeasureFile(path)
	return err == nil && got == want
}
