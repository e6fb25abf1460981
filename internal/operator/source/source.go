// Package source is a workspace's tie to the folder that it was started from. It sends that folder, compares the
// workspace with what was sent, and writes the changes back. Those changes are hostile content that the user wants.
package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/pattern"
	"playpen/internal/protocol/refusal"
	"playpen/storage"
	"playpen/storage/tree"
)

const recordVersion = 1

// A record is what the host keeps of one workspace's source. The content that it names is in the share.
type record struct {
	Version int    `json:"version"`
	Folder  string `json:"folder"`
	// Base is the index of what was sent, with the changes that have been applied since.
	Base  storage.Ref   `json:"base"`
	Rules pattern.Rules `json:"rules"`
	// Shown is the user's last diff, less what has been applied. It is nil if there is none, and empty if it was.
	Shown []tree.Change `json:"shown"`
	// Merged holds what an apply that may have been interrupted was writing, for the files that it had to merge.
	Merged map[string]storage.Ref `json:"merged,omitempty"`
}

func recordPath(h home.Host, w job.Workspace) string {
	return filepath.Join(h.Sources(), w.ID, "source.json")
}

// readRecord returns a zero record for a workspace that has none.
func readRecord(h home.Host, w job.Workspace) (r record, _ error) {
	data, err := storage.ReadFile(recordPath(h, w), tree.MaxIndexSize)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = storage.DecodeVersioned(data, recordVersion, &r)
	}
	if err != nil {
		const format = "cannot read what the workspace %s was sent (%w); copy its files out with `playpen cp`, and remove it"
		return r, fmt.Errorf(format, w.Name, err)
	}
	return r, nil
}

// Needs returns what a workspace's source needs of the share: an index with its files, and further content.
func Needs(h home.Host, w job.Workspace) (index storage.Ref, content []storage.Ref, _ error) {
	r, err := readRecord(h, w)
	for _, c := range r.Shown {
		content = append(content, c.New.Content)
	}
	return r.Base, content, err
}

// A Source is the open record of one workspace. Other commands on it, and gc, wait until it is closed.
type Source struct {
	client *client.Client
	// place says how to reach the workspace, and note is told what the user should hear on the way.
	place     client.Request
	note      func(string)
	workspace job.Workspace

	record record
	base   *tree.Index
	// Close lets go of the record and the share.
	Close func()
}

// Open returns the source of the workspace that r names. Note, which may be nil, is told of waits and omissions.
func Open(ctx context.Context, c *client.Client, r client.Request, note func(string)) (*Source, error) {
	w, err := c.FindWorkspace(r.Workspace)
	if err != nil {
		return nil, err
	}
	s, err := open(ctx, c, r, w.Workspace, note)
	if err == nil && s.record.Folder == "" {
		s.Close()
		return nil, refusal.NoSource.With(refusal.Fields{"workspace": w.Name})
	}
	return s, err
}

func open(
	ctx context.Context, c *client.Client, r client.Request, w job.Workspace, note func(string),
) (*Source, error) {
	s := &Source{client: c, workspace: w, note: orSilence(note), base: new(tree.Index)}
	s.place = client.Request{Workspace: w.Name, Policy: client.Policy{Local: r.Local, On: r.On, Wait: r.Wait}}
	s.place.SecretFiles = r.SecretFiles
	s.place.Nowhere = true
	dir := filepath.Dir(recordPath(c.Home, w))
	if err := storage.MakeDir(dir); err != nil {
		return nil, err
	}
	lock, err := storage.Lock(ctx, dir, false, func() { s.note("waiting for another diff or apply of " + w.Name) })
	if err != nil {
		return nil, err
	}
	release, err := c.HoldShare(ctx)
	if err != nil {
		lock.Close()
		return nil, err
	}
	s.Close = func() {
		release()
		lock.Close()
	}
	if s.record, err = readRecord(c.Home, w); err == nil && s.record.Folder != "" {
		s.base, err = tree.Read(ctx, c.Share.Blobs(), s.record.Base)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func orSilence(note func(string)) func(string) {
	if note == nil {
		return func(string) {}
	}
	return note
}

// Folder returns the absolute path of the folder that was sent.
func (s *Source) Folder() string { return s.record.Folder }

func (s *Source) save() error {
	s.record.Version = recordVersion
	data, err := json.Marshal(s.record)
	if err != nil {
		return err
	}
	return storage.WriteFile(recordPath(s.client.Home, s.workspace), data, 0o600)
}

// setBase makes an index what later diffs compare with, from the next save on.
func (s *Source) setBase(ctx context.Context, base *tree.Index) error {
	encoded, err := base.Encode()
	if err != nil {
		return err
	}
	batch, err := s.client.Share.Blobs().Begin()
	if err != nil {
		return err
	}
	defer batch.Discard()
	if s.record.Base, err = batch.AddBytes(ctx, encoded); err != nil {
		return err
	}
	s.base = base
	return batch.Commit()
}

// request returns a job for the workspace that has the baseline as its stdin.
func (s *Source) request(action job.Action, baseline job.Baseline) client.Request {
	encoded, _ := json.Marshal(baseline) // It is plain data.
	r := s.place
	r.Live.Action, r.StdinFile, r.Stdin = action, "-", bytes.NewReader(encoded)
	return r
}

// nameSome names the first few, and counts the others.
func nameSome(names []string, between string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, between)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], between), len(names)-most)
}
