//go:build linux

package workdir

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

// Outputs is what a job created or changed in its working folder.
type Outputs struct {
	// Dir is the working folder. Files have their sizes, but no digests yet.
	Dir   string
	Files []wire.File
	// dropped and special are the skipped files with content and without. Each list is capped, and its count is not.
	dropped, special           []wire.File
	droppedCount, specialCount int
}

// A collector searches a working folder for its Outputs.
type collector struct {
	*Dir
	found    Outputs
	globs    []string
	room     int64
	overRoom string
	visited  int
}

// Collect returns the outputs that match globs, if there are any, and fit in room bytes. Every process of the
// job must be dead, so that nothing can be swapped for a link between a look and an open.
func (d *Dir) Collect(globs []string, room int64) *Outputs {
	c := &collector{Dir: d, globs: globs, room: room, found: Outputs{Dir: d.work}}
	c.overRoom = "over the limit of " + text.Size(job.MaxOutputBytes) + " of outputs"
	if room < job.MaxOutputBytes {
		c.overRoom = "over what is left of this machine's machine_budget"
	}
	c.walk(".")
	return &c.found
}

// Skip records that a file is left out, and why.
func (o *Outputs) Skip(name string, reason error) {
	if pathErr, ok := errors.AsType[*fs.PathError](reason); ok {
		reason = pathErr.Err
	}
	list, count := &o.special, &o.specialCount
	if (job.Skipped{Reason: reason.Error()}).Dropped() {
		list, count = &o.dropped, &o.droppedCount
	}
	*count++
	if len(*list) < job.MaxSkipped {
		name = name[:min(len(name), tree.MaxPathBytes)]
		*list = append(*list, wire.File{Name: []byte(name), Reason: reason.Error()})
	}
}

// Skipped lists the files that are left out, with the dropped outputs first, so that no number of links can hide them.
func (o *Outputs) Skipped() []wire.File {
	all := slices.Concat(o.dropped, o.special)
	unnamed := o.droppedCount + o.specialCount - job.MaxSkipped
	if unnamed <= 0 {
		return all
	}
	rest := fmt.Sprintf("and %d more", unnamed)
	if o.droppedCount <= job.MaxSkipped {
		rest = fmt.Sprint("and ", unnamed, job.SkippedMore)
	}
	return append(all[:job.MaxSkipped], wire.File{Name: []byte("…"), Reason: rest})
}

// walk takes a folder's files before its subfolders, so that the limits fall on the deepest.
func (c *collector) walk(dir string) {
	entries, err := c.list(dir)
	if err != nil {
		c.found.Skip(dir, err)
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		switch {
		case belongsToTool(c.work, name, e, c.globs):
		case !e.IsDir() && !job.Collects(c.globs, name):
		case len(name) > tree.MaxPathBytes || strings.Count(name, "/") >= tree.MaxDepth:
			if c.changedByJob(e) {
				const format = "over the limit of %d bytes or %d levels in a path"
				c.found.Skip(name, fmt.Errorf(format, tree.MaxPathBytes, tree.MaxDepth))
			}
		case e.IsDir():
			c.walk(name)
		default:
			if err := c.consider(name); err != nil {
				c.found.Skip(name, err)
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
	full := filepath.Join(c.work, dir)
	_ = makeAccessible(full)
	f, err := os.Open(full)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(max(maxVisited-c.visited, 0) + 1)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	c.visited += len(entries)
	if c.visited > maxVisited && len(entries) > 0 {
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
	full := filepath.Join(c.work, name)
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
	input, _ := c.inputs.Find(name)
	switch {
	case input.IsFile() && input.Content.Size == info.Size() && holds(full, input.Content):
		return nil
	case len(c.found.Files) == job.MaxOutputs:
		return fmt.Errorf("over the limit of %d outputs", job.MaxOutputs)
	case info.Size() > c.room:
		return errors.New(c.overRoom)
	}
	c.room -= info.Size()
	c.found.Files = append(c.found.Files, wire.File{Name: []byte(name), Content: storage.Ref{Size: info.Size()}})
	return nil
}

func holds(path string, want storage.Ref) bool {
	got, err := storage.MeasureFile(path)
	return err == nil && got == want
}
