// Package backup saves a host while it runs, and brings it back on another computer.
//
// A backup is a tar archive, and then the SHA-256 of that archive in hex. Its first file is the header, and the
// others lie as they do in the host's folder. It is written and read in one pass, so it can go through a pipe.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/gc"
	"playpen/internal/protocol/version"
	"playpen/storage"
	"playpen/storage/bucket"
)

const (
	formatVersion = 1
	headerName    = "playpen-backup.json"
	bufferSize    = 1 << 20
)

type header struct {
	Version int       `json:"version"`
	Made    time.Time `json:"made"`
	Release string    `json:"release"`
	// Results says that it has the logs and outputs of the embedded bucket, and not only the receipts.
	Results bool `json:"results"`
}

// Saved describes a backup that has been written.
type Saved struct {
	File    string `json:"file"`
	Size    int64  `json:"size"`
	Results bool   `json:"results"`
}

// SaveFile writes a backup that only this user can read. It replaces an earlier backup, but no other file.
func SaveFile(ctx context.Context, c *client.Client, out console.Printer, path string, results bool) (Saved, error) {
	if err := checkReplaceable(path); err != nil {
		return Saved{}, err
	}
	var saved Saved
	draft, err := storage.NewDraft(path, 0o600, func(w io.Writer) (err error) {
		saved, err = Save(ctx, c, out, w, results)
		return err
	})
	if err != nil {
		return saved, err
	}
	saved.File, draft.Replace = path, true
	return saved, storage.Commit(draft)
}

// checkReplaceable passes a path at which there is nothing, an empty file or a backup.
func checkReplaceable(path string) error {
	info, err := os.Stat(path)
	if err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return nil //nolint:nilerr // Writing to it reports any trouble but that it is missing.
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or write to a pipe with `playpen backup - | COMMAND`", path)
	}
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	if first, err := tar.NewReader(old).Next(); err != nil || first.Name != headerName {
		return fmt.Errorf("%s exists, and is not a backup; name another file", path)
	}
	return nil
}

// Save writes a backup to w. Runs go on meanwhile, and only gc and a rotation of keys wait.
func Save(ctx context.Context, c *client.Client, out console.Printer, w io.Writer, results bool) (Saved, error) {
	config, err := c.Home.Config()
	if err != nil {
		return Saved{}, err
	}
	lock, err := gc.Lock(ctx, c, out)
	if err != nil {
		return Saved{}, err
	}
	defer lock.Close()
	if err := c.Home.Keys().CheckPresent(); err != nil {
		return Saved{}, fmt.Errorf("no backup was made, as it would lack a key: %w; `playpen doctor` has the next step", err)
	}
	hasher, buffered := storage.NewHasher(), bufio.NewWriterSize(w, bufferSize)
	s := &saver{ctx: ctx, client: c, archive: tar.NewWriter(io.MultiWriter(buffered, hasher))}
	encoded, err := json.Marshal(header{formatVersion, time.Now().UTC(), version.String(), results})
	s.err = err
	s.add(headerName, time.Now(), int64(len(encoded)), bytes.NewReader(encoded))
	s.addSettings(config, out)
	s.addHost(results)
	if err := errors.Join(s.err, s.archive.Close()); err != nil {
		return Saved{}, fmt.Errorf("the backup is unfinished: %w", cmp.Or(s.err, err))
	}
	whole := hasher.Ref()
	n, _ := buffered.WriteString(whole.Digest.String())
	return Saved{File: "-", Size: whole.Size + int64(n), Results: results}, buffered.Flush()
}

// A saver adds files to a backup. It keeps its first error, and does nothing more after it.
type saver struct {
	ctx     context.Context
	client  *client.Client
	archive *tar.Writer
	err     error
}

func (s *saver) addSettings(config home.HostConfig, out console.Printer) {
	h := s.client.Home
	s.addTree(string(h.Keys()), nil)
	s.addFile(h.ConfigFile())
	for _, file := range []string{config.Bucket.CredentialsFile, config.Bucket.CAFile} {
		if filepath.IsLocal(file) && h.Resolve(file) == filepath.Join(string(h), file) {
			s.addFile(h.Resolve(file))
		} else if file != "" {
			out.Say("config.toml names %s, which is not in the backup; copy it yourself", file)
		}
	}
}

// addHost saves whatever refers to something before that thing, so that all which it refers to is there.
// Nothing is deleted meanwhile, as gc is locked out.
func (s *saver) addHost(results bool) {
	h, blobs := s.client.Home, string(s.client.Share.Blobs())
	s.addTree(string(h.Share()), func(path string) bool { return path != blobs })
	s.addLedger()
	s.addTree(h.Sources(), nil)
	s.addTree(h.Landed(), nil)
	s.addTree(h.Netboot(), func(path string) bool { return filepath.Ext(path) == ".zip" })
	s.addTree(blobs, nil)
	s.addTree(h.Bucket(), func(path string) bool {
		_, isNoObject := storage.ParseDigest(filepath.Base(path))
		if !results && filepath.Base(path) == bucket.ReceiptName {
			s.add(s.nameOf(filepath.Join(filepath.Dir(path), bucket.LeftOutName)), time.Now(), 0, bytes.NewReader(nil))
		}
		return results || isNoObject != nil
	})
}

func (s *saver) addLedger() {
	h := s.client.Home
	l, err := s.client.Ledger()
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return
	}
	dir, err := os.MkdirTemp(string(h), "build-") // If this is killed, gc knows such a folder for a leftover.
	if err == nil {
		defer os.RemoveAll(dir) //nolint:errcheck // See above.
		err = l.CopyTo(filepath.Join(dir, "ledger"))
	}
	s.err = cmp.Or(s.err, err)
	s.addFileAs(s.nameOf(h.Ledger()), filepath.Join(dir, "ledger"))
}

// addTree adds the files below dir, which need not exist. Unless wanted is nil, it is asked of each file and folder.
// Folders are read a little at a time, since one may hold millions.
func (s *saver) addTree(dir string, wanted func(path string) bool) {
	folder, err := os.Open(dir)
	if err != nil {
		s.failUnlessGone(err)
		return
	}
	defer folder.Close()
	for s.err == nil {
		names, err := folder.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return
		}
		s.failUnlessGone(err)
		for _, name := range slices.DeleteFunc(names, storage.IsDraft) {
			path := filepath.Join(dir, name)
			info, err := os.Stat(path)
			switch {
			case err != nil:
				s.failUnlessGone(err)
			case wanted != nil && !wanted(path):
			case info.IsDir():
				s.addTree(path, wanted)
			case info.Mode().IsRegular():
				s.addFile(path)
			}
		}
		if err != nil {
			return
		}
	}
}

// failUnlessGone passes over a file that another command has removed since it was listed.
func (s *saver) failUnlessGone(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		s.err = cmp.Or(s.err, err)
	}
}

func (s *saver) nameOf(path string) string {
	name, err := filepath.Rel(string(s.client.Home), path)
	s.err = cmp.Or(s.err, err)
	return filepath.ToSlash(name)
}

func (s *saver) addFile(path string) { s.addFileAs(s.nameOf(path), path) }

func (s *saver) addFileAs(name, path string) {
	f, err := os.Open(path)
	if err != nil {
		s.failUnlessGone(err)
		return
	}
	defer f.Close()
	info, err := f.Stat()
	if s.err = cmp.Or(s.err, err); s.err != nil {
		return
	}
	hasher := storage.NewHasher()
	s.add(name, info.ModTime(), info.Size(), io.TeeReader(f, hasher))
	// Damage must not take the place of the good copy in an earlier backup.
	digest, isNoDigest := storage.ParseDigest(filepath.Base(path))
	isBlob := isNoDigest == nil && filepath.Dir(path) == string(s.client.Share.Blobs())
	if s.err == nil && isBlob && hasher.Ref().Digest != digest {
		s.err = fmt.Errorf("%s is damaged; keep your earlier backup, and run `playpen doctor --deep`", path)
	}
}

// add keeps the file's time, by which the host knows when an image was captured.
func (s *saver) add(name string, modified time.Time, size int64, content io.Reader) {
	if s.err = cmp.Or(s.err, s.ctx.Err()); s.err != nil {
		return
	}
	file := &tar.Header{Name: name, Mode: 0o600, Size: size, ModTime: modified, Format: tar.FormatPAX}
	s.err = s.archive.WriteHeader(file)
	if s.err == nil {
		_, s.err = io.CopyN(s.archive, content, size)
	}
}
