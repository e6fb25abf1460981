package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/pattern"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// Input says what goes into a job or a script.
type Input struct {
	// Target is a file, a folder, or "-" for a script on Stdin.
	Target string   `json:"target"`
	Args   []string `json:"args"`
	// Files are PATH[:DEST], and StdinFile is what the job reads, or "-" for Stdin.
	Files     []string  `json:"files"`
	StdinFile string    `json:"stdin_file"`
	Stdin     io.Reader `json:"-"`

	Exclude []string `json:"exclude"`
	// SendAll sends every file of a folder, whatever its rules say.
	SendAll bool     `json:"-"`
	Entry   string   `json:"entry"`
	Lang    string   `json:"lang"`
	Collect []string `json:"collect"`
	Merge   bool     `json:"merge"`
}

// A Pack is a program that is ready to sign, and knows where its content is.
type Pack struct {
	Program job.Program
	Index   *tree.Index
	// Notes tell the user what was changed or left out against expectation.
	Notes []string
	// Excluded lists the paths that a glob left out.
	Excluded []string
	// Rules are the patterns by which the last folder was listed.
	Rules pattern.Rules
	// ReadsStdin says that our own stdin is among the input.
	ReadsStdin bool

	// packagesSize is what a machine may have to fetch of a wheel set and a container.
	packagesSize int64

	// choseNetwork and choseWheels say that those settings were asked for, and are not mere defaults.
	choseNetwork, choseWheels bool
	// limitsNetwork says that --net or --allow was asked for. Only a fence holds an unconfined job to those.
	limitsNetwork bool
	live          job.Live
	secrets       map[string]string
	script        string
	stdin         storage.Ref
	content       map[storage.Ref]origin
	digests       *digests
	spools        []io.Closer
}

// An origin is where content comes from, and what to call that place.
type origin struct {
	name string
	storage.Source
}

// packTarget reads and hashes the input. The only thing that it writes is a temporary copy of a pipe.
func (g *gatherer) packTarget(ctx context.Context) error {
	if isFolder(g.Target) {
		g.digests = g.openDigests()
	}
	entry, err := g.addTarget()
	if err != nil {
		return err
	}
	if err := g.addFiles(entry); err != nil {
		return err
	}
	head, err := g.normalise(entry)
	if err != nil {
		return err
	}
	g.Program.Entry.Path = entry
	g.Program.Limits.TimeoutMS = job.DefaultTimeout.Milliseconds()
	if g.Program.Command, err = commandFor(entry, head, g.Lang); err != nil {
		return err
	}
	return g.finish(ctx)
}

// packScript is packTarget for a published script, whose content is in the share.
func (g *gatherer) packScript(ctx context.Context, c *Client) error {
	name, err := share.ParseName(g.Target)
	if err != nil {
		return err
	}
	verified, err := Script(ctx, c, name)
	if err != nil {
		return err
	}
	script := verified.Predicate()
	g.Program = script.Program
	g.script = share.Name{Base: script.Name, Pin: verified.Pin()}.String()
	index, err := tree.Read(ctx, c.Share.Blobs(), g.Program.Index)
	if err != nil {
		return fmt.Errorf("script %s: %w; publish it again", script.Name, err)
	}
	for _, e := range index.Entries() {
		g.files[e.Path] = &file{Entry: e}
	}
	if err := g.addFiles(g.Program.Entry.Path); err != nil {
		return err
	}
	return g.finish(ctx)
}

// finish hashes the files, and completes the Program from the Input.
func (g *gatherer) finish(ctx context.Context) error {
	if err := g.addStdin(ctx); err != nil {
		return err
	}
	var note string
	if g.Excluded, note = g.omissions(); note != "" {
		g.Notes = slices.Insert(g.Notes, 0, note)
	}
	m := meter.Start(ctx, "signing", g.bytes)
	defer m.End()
	var hashing errgroup.Group
	hashing.SetLimit(4)
	g.digests = g.loadDigests()
	for _, f := range g.files {
		if g.digests.recall(f) {
			m.Add(f.Content.Size)
		} else if f.from.Source != nil {
			hashing.Go(func() error {
				g.digests.beforeRead(f)
				return errors.Join(ctx.Err(), f.measure(ctx, m))
			})
		}
	}
	if err := hashing.Wait(); err != nil {
		return err
	}
	entries := make([]tree.Entry, 0, len(g.files))
	for _, f := range g.files {
		entries = append(entries, f.Entry)
		if f.from.Source != nil {
			g.content[f.Content] = f.from
		}
	}
	var err error
	if g.Index, err = tree.New(entries); err != nil {
		return fmt.Errorf("cannot send %w; rename it, or leave it out with --exclude", err)
	}
	encoded, err := g.Index.Encode()
	if err != nil {
		return err
	}
	p := &g.Program
	p.Index = storage.RefOf(encoded)
	if p.Entry.Path != "" {
		p.Entry.Digest = g.files[p.Entry.Path].Content.Digest
	}
	g.content[p.Index] = inMemory("the index", encoded)
	p.Command, p.Collect = slices.Concat(p.Command, g.Args), slices.Concat(p.Collect, g.Collect)
	p.Merge = p.Merge || g.Merge
	return nil
}

func (f *file) measure(ctx context.Context, m *meter.Meter) error {
	h := storage.NewHasher()
	err := m.Source(f.from).CopyTo(ctx, h, f.Content)
	f.Content = h.Ref()
	return err
}

func inMemory(name string, data []byte) origin {
	return origin{name, storage.SourceFunc(func(_ context.Context, w io.Writer, _ storage.Ref) error {
		_, err := w.Write(data)
		return err
	})}
}

// onDisk reads one byte more than it expects, so that a file that has grown is noticed.
func onDisk(path string) origin {
	return origin{path, storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		f, err := os.Open(path)
		if err != nil {
			return unreadable(path, err)
		}
		defer f.Close()
		return storage.Stream(io.LimitReader(f, ref.Size+1)).CopyTo(ctx, w, ref)
	})}
}

func unreadable(path string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		dir, _ := filepath.Abs(filepath.Dir(path))
		return fmt.Errorf("%s does not exist; check its name in %s", path, dir)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w; check its permissions, or leave it out with --exclude", path, err)
}
