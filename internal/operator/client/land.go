package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

const outFolder = "playpen-out"

// DefaultDir is where a run's outputs land when no folder is named.
func (d Destination) DefaultDir(id string) string { return filepath.Join(d.Dir, outFolder, id) }

// ForgetLast removes the link "last", so that an earlier run's outputs are not taken for those of one that
// landed none. It leaves alone anything there that is not a link.
func (d Destination) ForgetLast() {
	if _, err := os.Readlink(d.DefaultDir("last")); err == nil && d.Out == "" && !d.Nowhere {
		_ = os.Remove(d.DefaultDir("last"))
	}
}

// A Landing is where a run's outputs went.
type Landing struct {
	// Dir is absolute, or empty if there were no outputs.
	Dir string
	// Blocked lists the outputs that something else was in the way of.
	Blocked []job.Skipped
}

// A BlockedError says that all outputs have landed but those that are Blocked.
type BlockedError struct{ error }

// Land puts a run's outputs in the folder that the user chose, or in DefaultDir and links that as "last". They
// get no execute bit, go through no link, and replace only files that an earlier
// landing put there and that are still as it left them. If some are blocked, the
// others land and the error says so.
func (c *Client) Land(ctx context.Context, id string, results job.Results, to Destination) (Landing, error) {
	var landing Landing
	if len(results.Outputs) == 0 {
		return landing, nil
	}
	dir, err := filepath.Abs(cmp.Or(to.Out, to.DefaultDir(id)))
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return landing, undelivered(id, err)
	}
	landing.Dir = dir
	l := c.newLander(dir)
	if to.Out != "" { // No other run lands in the default folder.
		defer l.remember(c.Home.Landed())()
	}
	objects, err := c.Bucket.Objects(id)
	if err != nil {
		return landing, err
	}
	m := meter.Start(ctx, "saving outputs", results.Size())
	defer m.End()
	outputs := results.Outputs
	err = storage.Split(ctx, m.Source(objects), results.Pieces, len(outputs), func(i int, from storage.Source) error {
		output := outputs[i]
		if to.IsOutdated != nil && to.IsOutdated(output) {
			return storage.Copy(ctx, io.Discard, from, output.Ref)
		}
		err := l.land(ctx, output, from)
		if reason, ok := errors.AsType[blocked](err); ok {
			landing.Blocked = append(landing.Blocked, job.Skipped{Path: output.Path, Reason: reason.Error()})
			return storage.Copy(ctx, io.Discard, from, output.Ref)
		}
		return err
	})
	if err == nil && len(landing.Blocked) > 0 {
		first := landing.Blocked[0]
		err = BlockedError{fmt.Errorf("%s not written, as %s: %s",
			text.Count(len(landing.Blocked), "output"), filepath.Join(l.dir, first.Path), first.Reason)}
	}
	if err != nil {
		return landing, undelivered(id, err)
	}
	if to.Out == "" {
		to.ForgetLast()
		_ = os.Symlink(id, to.DefaultDir("last"))
	}
	return landing, nil
}

// LandOwn puts a file that the host itself holds into the folder out, under the rules for outputs.
func (c *Client) LandOwn(ctx context.Context, out, name string, content []byte) (job.Output, error) {
	safe, err := new(job.Names).Safe(name)
	output := job.Output{Path: safe, Ref: storage.RefOf(content)}
	if safe != name {
		output.EscapedFrom = name
	}
	if err := cmp.Or(err, os.MkdirAll(out, 0o777)); err != nil {
		return output, err
	}
	l := c.newLander(out)
	defer l.remember(c.Home.Landed())()
	return output, l.land(ctx, output, inMemory(name, content))
}

func undelivered(id string, err error) error {
	if storage.IsDamage(err) {
		return fmt.Errorf("the stored outputs are damaged: %w; see `playpen verify %s`", err, id)
	}
	return fmt.Errorf("%w; the outputs are still stored, so get them with `playpen get %s DIR`", err, id)
}

// blocked says what is in an output's way. Its bytes have not been read yet.
type blocked string

func (b blocked) Error() string { return string(b) }

// A lander fills one folder. Its exported fields are the record that is kept of it.
type lander struct {
	dir, home string
	made      map[string]bool

	Version int                    `json:"version"`
	Folder  string                 `json:"folder"`
	Files   map[string]storage.Ref `json:"files"`
}

const landedVersion = 1

func (c *Client) newLander(dir string) *lander {
	return &lander{dir: dir, home: string(c.Home), made: map[string]bool{".": true}, Files: map[string]storage.Ref{}}
}

// remember loads the folder's record, and returns a function that saves it. Without
// a record nothing is replaced, so losing one is safe.
func (l *lander) remember(records string) (save func()) {
	real, _ := filepath.EvalSymlinks(l.dir)
	path := filepath.Join(records, storage.RefOf([]byte(real)).Digest.String()+".json")
	data, err := storage.ReadFile(path, job.MaxResultsSize)
	if err != nil || storage.DecodeVersioned(data, landedVersion, l) != nil || l.Files == nil {
		l.Files = map[string]storage.Ref{}
	}
	return func() {
		l.Version, l.Folder = landedVersion, real
		if data, err := json.Marshal(l); err == nil && storage.MakeDir(records) == nil {
			_ = storage.WriteFile(path, data, 0o600)
		}
	}
}

func (l *lander) land(ctx context.Context, output job.Output, from storage.Source) error {
	if err := l.makeFolder(filepath.Dir(output.Path)); err != nil {
		return err
	}
	path := filepath.Join(l.dir, output.Path)
	replace := false
	if info, err := os.Lstat(path); err == nil {
		ours, known := l.Files[output.Path]
		var there storage.Ref
		if info.Mode().IsRegular() && (info.Size() == output.Size || info.Size() == ours.Size) {
			there, _ = storage.MeasureFile(path)
		}
		if there == output.Ref { // It is already as it should be. That does not make it ours to replace later.
			return storage.Copy(ctx, io.Discard, from, output.Ref)
		}
		replace = known && there == ours
		if !replace {
			return blocked("a file that Playpen did not put there, or that was changed since, is in the way")
		}
	}
	draft, err := storage.NewDraft(path, 0o666, func(w io.Writer) error { return storage.Copy(ctx, w, from, output.Ref) })
	if err != nil {
		return err
	}
	draft.Replace = replace
	if err := draft.Publish(); err != nil {
		return err
	}
	l.Files[output.Path] = output.Ref
	return nil
}

func (l *lander) makeFolder(dir string) error {
	if l.made[dir] {
		return nil
	}
	if err := l.makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	path := filepath.Join(l.dir, dir)
	if err := os.Mkdir(path, 0o777); errors.Is(err, fs.ErrExist) {
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			return blocked("a link or a file named " + dir + " is in the way")
		}
		if same(path, l.home) {
			return blocked(dir + " is the host's own folder")
		}
	} else if err != nil {
		return err
	}
	l.made[dir] = true
	return nil
}
