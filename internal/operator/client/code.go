package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
	"playpen/storage/tree"
)

const (
	// titleSearch is how much of a script is read to find its title.
	titleSearch = 16 << 10
	maxTitle    = 100
)

// Code is what a run executed: its script, its cell, or else its command.
type Code struct {
	// Name is the script's path, and is empty for a cell or a command.
	Name string
	// Program is the name of what was started, such as python3.
	Program string
	Size    int64
	// Signed is the whole job.
	Signed job.Job

	ref  storage.Ref
	from storage.Source
}

// codeOf returns the code of a job with those files, whose content is in from.
func codeOf(j job.Job, files *tree.Index, from storage.Source) Code {
	code := Code{Program: path.Base(j.Command[0]), Signed: j, from: from}
	isShellLine := len(j.Command) == 3 && strings.HasPrefix(j.Command[1], "-") && strings.HasSuffix(j.Command[1], "c") &&
		slices.Contains([]string{"sh", "bash", "python", "python3"}, code.Program)
	inline := ""
	switch {
	case j.Live.Action == job.ActionCell:
		code.ref = j.Stdin
	case j.Entry.Path != "" && !j.Live.Action.IsCopy():
		code.Name = j.Entry.Path
		for _, e := range files.Entries() {
			if e.Path == j.Entry.Path {
				code.ref = e.Content
			}
		}
	case isShellLine:
		inline = strings.TrimSuffix(j.Command[2], "\n") + "\n"
	default:
		inline, code.Program = text.Command(j.Command)+"\n", "sh"
	}
	if inline != "" {
		code.ref, code.from = storage.RefOf([]byte(inline)), inMemory("", []byte(inline))
	}
	code.Size = code.ref.Size
	return code
}

// CodeOf returns the code of a run, from the statement that was signed for it.
func (c *Client) CodeOf(ctx context.Context, run job.Run) (Code, error) {
	j, _, err := signedJob(c, run)
	files := new(tree.Index)
	if err == nil && j.Entry.Path != "" {
		files, err = tree.Read(ctx, c.Share.Blobs(), j.Index)
	}
	if err != nil {
		return Code{}, fmt.Errorf("the code of run %s: %w", run.ID, err)
	}
	return codeOf(j, files, c.Share.Blobs()), nil
}

// CopyTo writes all of the code, and checks it.
func (c Code) CopyTo(ctx context.Context, w io.Writer) error {
	if c.Size == 0 {
		return nil
	}
	return storage.Copy(ctx, w, c.from, c.ref)
}

// Head returns the code's first bytes.
func (c Code) Head(ctx context.Context, most int) ([]byte, error) {
	return Head(most, func(w io.Writer) error { return c.CopyTo(ctx, w) })
}

var errEnough = errors.New("that is enough")

// Head returns the first bytes that write produces, and stops it there.
func Head(most int, write func(io.Writer) error) ([]byte, error) {
	head := &headWriter{most: most}
	if err := write(head); err != nil && !head.isFull {
		return nil, err
	}
	return head.data, nil
}

type headWriter struct {
	data   []byte
	most   int
	isFull bool
}

func (h *headWriter) Write(p []byte) (int, error) {
	n := min(len(p), h.most-len(h.data))
	h.data = append(h.data, p[:n]...)
	if h.isFull = n < len(p); h.isFull {
		return n, errEnough
	}
	return n, nil
}

// title returns the first line of a draft's code that says what it does, or "" if its command says as much.
func (d *Draft) title(ctx context.Context, share storage.Source) string {
	code := codeOf(d.Job, d.Index, storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		if from, isOurs := d.content[ref]; isOurs {
			return from.CopyTo(ctx, w, ref)
		}
		return share.CopyTo(ctx, w, ref)
	}))
	head, _ := code.Head(ctx, titleSearch)
	if title := firstMeaningfulLine(head); title != text.Command(d.Job.Command) {
		return title
	}
	return ""
}

// preambles start the lines that every script has.
var preambles = []string{
	"#", "//", "/*", "*", "import ", "from ", "set -", "use ", "package ", "require ", "library(", "%matplotlib",
	"matplotlib.use(", "'use strict'", `"use strict"`,
}

// firstMeaningfulLine passes over comments, imports and a docstring. If there is nothing else, the first line will do.
func firstMeaningfulLine(code []byte) (title string) {
	if bytes.IndexByte(code, 0) >= 0 {
		return ""
	}
	until := "" // What ends the docstring or the list of imports that the line is in.
	for line := range strings.Lines(string(code)) {
		line = strings.TrimSpace(line)
		if title == "" && !strings.HasPrefix(line, "#!") {
			title = line
		}
		isPreamble := slices.ContainsFunc(preambles, func(p string) bool { return strings.HasPrefix(line, p) })
		switch {
		case until != "":
			if strings.Contains(line, until) {
				until = ""
			}
		case strings.HasPrefix(line, `"""`) || strings.HasPrefix(line, "'''"):
			if !strings.Contains(line[3:], line[:3]) {
				until = line[:3]
			}
		case isPreamble && strings.HasSuffix(line, "(") && strings.Contains(line, "import "):
			until = ")"
		case line != "" && !isPreamble:
			return text.Clip(line, maxTitle)
		}
	}
	return text.Clip(title, maxTitle)
}
