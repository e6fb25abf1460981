package source

import (
	"context"
	"fmt"
	"io"
	"strings"

	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// What can have happened to a file.
const (
	Added    = "added"
	Modified = "modified"
	Deleted  = "deleted"
)

// A FileStat sums up the change to one file.
type FileStat struct {
	Path   string `json:"path"`
	Change string `json:"change"`
	// Kind is what the file is now, if that is not the ordinary file that it was.
	Kind         tree.Kind `json:"kind,omitempty"`
	AddedLines   int       `json:"added_lines"`
	RemovedLines int       `json:"removed_lines"`
	Binary       bool      `json:"binary"`
	ActsByItself bool      `json:"acts_by_itself"`
}

// Stat sums up each change.
func (d Diff) Stat(ctx context.Context) ([]FileStat, error) {
	actsByItself := newActsByItself()
	files := make([]FileStat, len(d.Changes))
	for i, c := range d.Changes {
		hunks, isBinary, err := d.hunks(ctx, c)
		if err != nil {
			return nil, err
		}
		f := FileStat{Path: c.Path, Change: Modified, Binary: isBinary, ActsByItself: actsByItself(c.Path)}
		f.AddedLines, f.RemovedLines = strings.Count(hunks, "\n+"), strings.Count(hunks, "\n-")
		if !c.Old.Exists() {
			f.Change, c.Old.Kind = Added, tree.File
		} else if !c.New.Exists() {
			f.Change = Deleted
		}
		if c.New.Kind != c.Old.Kind || c.New.Kind == tree.Link {
			f.Kind = c.New.Kind
		}
		files[i] = f
	}
	return files, nil
}

// Line returns the summary as one line that is safe to print.
func (f FileStat) Line() string {
	details := fmt.Sprintf("+%d -%d", f.AddedLines, f.RemovedLines)
	if f.Binary {
		details = "binary"
	}
	kinds := map[tree.Kind]string{
		tree.File: ", an ordinary file now", tree.Executable: ", executable", tree.Link: ", a link",
	}
	return fmt.Sprintf("  %-8s  %s  (%s%s)", f.Change, quote(f.Path), details, kinds[f.Kind])
}

// WriteStat writes a line for each change, and their sum.
func (d Diff) WriteStat(ctx context.Context, w io.Writer) error {
	files, err := d.Stat(ctx)
	if err != nil || len(files) == 0 {
		return err
	}
	var lines strings.Builder
	var added, removed int
	for _, f := range files {
		lines.WriteString(f.Line() + "\n")
		added, removed = added+f.AddedLines, removed+f.RemovedLines
	}
	_, err = fmt.Fprintf(w, "%s%s changed, +%d -%d\n", &lines, text.Count(len(files), "file"), added, removed)
	return err
}
