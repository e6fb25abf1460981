//go:build linux

package workdir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"playpen/internal/machine/sandbox"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
)

// liveFolder holds what a workspace has only while it is live: its Start, its /tmp, and what it has made in /.
const liveFolder = "live"

const startVersion = 1

// A Start is what the job that started a workspace was signed for. It is kept where no job can reach it, so that the
// next runner can build the same sandbox.
type Start struct {
	Version int            `json:"version"`
	Number  int            `json:"start"`
	Policy  job.LivePolicy `json:"policy"`
}

func (d *Dir) livePath(name string) string {
	return filepath.Join(filepath.Dir(d.work), liveFolder, name)
}

// CheckStillThere returns ErrWorkspaceGone if somebody has deleted the workspace that d has entered.
func (d *Dir) CheckStillThere() error {
	if _, err := os.Stat(d.work); errors.Is(err, fs.ErrNotExist) {
		return ErrWorkspaceGone
	}
	return nil
}

// ReadStart returns the Start of the workspace that d has entered. It is zero if there is none.
func (d *Dir) ReadStart() (start Start, _ error) {
	data, err := storage.ReadFile(d.livePath("start.json"), signing.MaxBundleSize)
	if errors.Is(err, fs.ErrNotExist) {
		return start, nil
	} else if err != nil {
		return start, err
	}
	err = storage.DecodeVersioned(data, startVersion, &start)
	return start, err
}

// WriteStart makes the workspace that d has entered live, with an empty /tmp.
func (s *Store) WriteStart(d *Dir, start Start) error {
	start.Version = startVersion
	data, err := json.Marshal(start)
	if err != nil {
		return err
	}
	if err := s.remove(d.livePath("")); err != nil {
		return err
	}
	err = storage.MakeDir(d.livePath(""))
	for _, folder := range []string{d.livePath("tmp"), d.livePath("top")} {
		err = errors.Join(err, os.Mkdir(folder, 0o755), sandbox.Chown(folder))
	}
	if err != nil {
		return err
	}
	return storage.WriteFile(d.livePath("start.json"), data, 0o600)
}

// LiveFolders gives the files of the workspace that d has entered to the job's user, and returns its folders.
// No process may be running there. With kept, /tmp is the workspace's own, and otherwise it goes with d.
func (d *Dir) LiveFolders(kept bool, policy job.LivePolicy) (sandbox.Folders, error) {
	if kept {
		d.temp = d.livePath("tmp")
	}
	err := d.HandOver(nil)
	d.stamps, d.space = nil, nil
	folders := d.Folders()
	if policy.WritableRoot && !policy.Unconfined {
		folders.Top = d.livePath("top")
		err = errors.Join(err, makeAccessible(folders.Top))
	}
	return folders, err
}
