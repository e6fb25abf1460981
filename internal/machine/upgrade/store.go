//go:build linux

// Package upgrade changes a machine over to a runner that its host has signed.
//
// The installed program is never replaced. A signed one lies in the runner's folder, and the installed one hands over
// to it each time that it starts. So there is always a program to go back to, and a reset forgets the upgrade.
package upgrade

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

const (
	stateVersion = 1
	stateFile    = "state.json"
)

// A Store is the folder of a runner's signed programs.
type Store string

// In returns the Store in a runner's folder.
func In(dir string) Store { return Store(filepath.Join(dir, "upgrades")) }

// state is read by the installed program however old that is, so its fields never change their meaning.
type state struct {
	Version int `json:"version"`
	// Installed is the path of the program that the service starts.
	Installed string `json:"installed"`
	// Current has connected. Trying has been started, and has not connected yet.
	Current program      `json:"current,omitzero"`
	Trying  program      `json:"trying,omitzero"`
	Failed  wire.Upgrade `json:"failed,omitzero"`
}

// A program is one from a signed job.Upgrade, which has that pin.
type program struct {
	Pin     storage.Digest `json:"pin"`
	Release string         `json:"release"`
	Signed  time.Time      `json:"signed"`
	Content storage.Ref    `json:"content"`
}

func (p program) isSet() bool { return p.Content.Size > 0 }

func (s Store) pathOf(p program) string {
	return filepath.Join(string(s), "playpen-runner-"+p.Content.Digest.String())
}

// isRunning reports whether p is the program of this process.
func (s Store) isRunning(p program) bool {
	self, selfErr := os.Stat("/proc/self/exe")
	file, err := os.Stat(s.pathOf(p))
	return selfErr == nil && err == nil && os.SameFile(self, file)
}

func (s Store) isWhole(p program) bool {
	found, err := storage.MeasureFile(s.pathOf(p))
	return err == nil && found == p.Content
}

// load takes a file that cannot be read for an empty one. The host then orders its upgrade again.
func (s Store) load() (st state) {
	data, err := storage.ReadFile(filepath.Join(string(s), stateFile), 1<<20)
	if err != nil || json.Unmarshal(data, &st) != nil || st.Version != stateVersion {
		return state{}
	}
	return st
}

// save also removes the programs that st does not name.
func (s Store) save(st state) error {
	st.Version = stateVersion
	data, err := json.Marshal(st)
	if err != nil {
		return err
	}
	if err := storage.WriteFile(filepath.Join(string(s), stateFile), data, 0o600); err != nil {
		return err
	}
	entries, err := os.ReadDir(string(s))
	for _, e := range entries {
		path := filepath.Join(string(s), e.Name())
		if e.Name() != stateFile && path != s.pathOf(st.Current) && path != s.pathOf(st.Trying) {
			_ = os.Remove(path)
		}
	}
	return err
}

// Clear forgets all upgrades, so that the installed program runs.
func (s Store) Clear() error {
	if err := os.RemoveAll(string(s)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// HandOver returns the program that a runner which has just started must give way to, or "".
// If the installed one finds that a new one had been started, that has ended before it connected, and has failed.
func (s Store) HandOver() (string, error) {
	st := s.load()
	if s.isRunning(st.Current) || s.isRunning(st.Trying) {
		return "", nil
	}
	if st.Trying.isSet() {
		if err := s.GiveUp("it stopped before it had connected"); err != nil {
			return "", err
		}
	}
	if st.Current.isSet() && !version.IsBelow(st.Current.Release, version.String()) && s.isWhole(st.Current) {
		return s.pathOf(st.Current), nil
	}
	return "", nil
}

// Next returns the program with which a runner starts itself again.
func (s Store) Next() (string, error) {
	st := s.load()
	self, err := os.Executable()
	switch {
	case st.Trying.isSet():
		return s.pathOf(st.Trying), nil
	case st.Failed.Error != "" && st.Installed != "" && !s.isRunning(st.Current):
		return st.Installed, nil // That hands over to Current, if there is one.
	}
	return self, err
}

// Report returns the upgrade that this process is, and the last that has failed. Either may be the zero value.
func (s Store) Report() (running, failed wire.Upgrade) {
	st := s.load()
	for _, p := range []program{st.Current, st.Trying} {
		if s.isRunning(p) {
			running.Pin = p.Pin
		}
	}
	return running, st.Failed
}

// IsOnTrial reports whether this process is a new program that has yet to connect.
func (s Store) IsOnTrial() bool { return s.isRunning(s.load().Trying) }

// Confirm keeps the program that is on trial.
func (s Store) Confirm() error {
	st := s.load()
	return s.save(state{Installed: st.Installed, Current: st.Trying})
}

// GiveUp drops the program that is on trial.
func (s Store) GiveUp(why string) error {
	st := s.load()
	st.Trying, st.Failed = program{}, wire.Upgrade{Pin: st.Trying.Pin, Error: why}
	return s.save(st)
}
