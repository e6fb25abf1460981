//go:build linux

package workdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// Outputs is what a job created or changed in its working folder.
type Outputs struct {
	// Dir is the working folder. Files have their sizes, but no digests yet.
	Dir   string
	Files []wire.File
	// Deleted and Searched are as in job.Results, and known only in a live workspace.
	Deleted  []wire.File
	Searched int64
	// dropped and special are the skipped files with content and without. Each list is capped, and its count is not.
	dropped, special           []wire.File
	droppedCount, specialCount int
	// room is how many more bytes the host will take, and overRoom says why it takes no more.
	room     int64
	overRoom error
}

func newOutputs(dir string, room int64) *Outputs {
	o := &Outputs{Dir: dir, room: room}
	o.overRoom = errors.New("over the limit of " + text.Size(job.MaxOutputBytes) + " of outputs")
	if room < job.MaxOutputBytes {
		o.overRoom = errors.New("over what is left of this machine's machine_budget")
	}
	return o
}

// Collect returns the outputs that match globs, if there are any, and fit in room bytes. Every process of the
// job must be dead, because the files are read again later, by their paths.
func (d *Dir) Collect(globs []string, room int64) *Outputs {
	o := newOutputs(d.work, room)
	_ = makeAccessible(d.work)
	work, err := os.OpenRoot(d.work)
	if err != nil {
		o.Skip(".", err)
		return o
	}
	defer work.Close()
	w := o.walker(globs, d.dated)
	w.unlock = true
	w.visit = func(f found) {
		if err := d.consider(f, o); err != nil {
			o.Skip(f.path, err)
		}
	}
	w.walk(work, ".")
	return o
}

// walker returns one that records in o what it has to skip. The job began at that time.
func (o *Outputs) walker(globs []string, began time.Time) *walker {
	return &walker{globs: globs, since: began, skip: o.Skip, tooDeep: func(f found) {
		if changeTime(f).After(began) { // An older path must not fail every later run of its workspace.
			const format = "over the limit of %d bytes or %d levels in a path"
			o.Skip(f.path, fmt.Errorf(format, tree.MaxPathBytes, tree.MaxDepth))
		}
	}}
}

func (o *Outputs) checkRoom(size int64) error {
	switch {
	case len(o.Files) == job.MaxOutputs:
		return fmt.Errorf("over the limit of %d outputs", job.MaxOutputs)
	case size > o.room:
		return o.overRoom
	}
	return nil
}

func (o *Outputs) add(name string, size int64) {
	o.room -= size
	o.Files = append(o.Files, wire.File{Name: []byte(name), Content: storage.Ref{Size: size}})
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

// consider adds f to o if the job has made or changed it.
func (d *Dir) consider(f found, o *Outputs) error {
	if d.stamps[f.path] == stampOf(f) {
		return nil
	}
	if err := checkRegular(f); err != nil {
		return err
	}
	if f.Mode()&0o400 == 0 {
		_ = f.folder.Chmod(f.Name(), 0o600)
	}
	input, _ := d.inputs.Find(f.path)
	if input.IsFile() && input.Content.Size == f.Size() && holds(filepath.Join(d.work, f.path), input.Content) {
		return nil
	}
	err := o.checkRoom(f.Size())
	if err == nil {
		o.add(f.path, f.Size())
	}
	return err
}

func checkRegular(info fs.FileInfo) error {
	switch {
	case info.Mode()&fs.ModeSymlink != 0:
		return errors.New(job.SkippedLink)
	case info.Mode()&fs.ModeNamedPipe != 0:
		return errors.New(job.SkippedPipe)
	case !info.Mode().IsRegular():
		return errors.New(job.SkippedSpecial)
	}
	return nil
}

func holds(path string, want storage.Ref) bool {
	got, err := storage.MeasureFile(path)
	return err == nil && got == want
}
