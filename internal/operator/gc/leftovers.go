package gc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/provisioning/netboot"
	"playpen/storage"
)

// maxDraftAge is how long a half-written file may go unchanged before it counts as abandoned.
const maxDraftAge = time.Hour

func (c *collector) sweepLeftovers() error {
	h := c.client.Home
	err := errors.Join(
		c.sweep(string(h), isOldDraft), c.sweep(h.Spool(), c.isStaleLog), c.sweep(h.Landed(), isStaleRecord),
		c.sweep(h.Sources(), c.isOfRemovedWorkspace),
		c.sweep(h.Pool(""), c.isOfRevoked), c.sweep(h.RelaySlots(""), c.isOfRevoked), c.sweepBootFiles())
	for _, top := range []string{string(h.Keys()), h.Landed(), h.Sources(), h.Bucket(), h.Pool(""), h.Netboot()} {
		// The trailing slash makes the walk follow top if it is a symbolic link.
		_ = filepath.WalkDir(top+"/", func(path string, _ fs.DirEntry, _ error) error {
			if isOldDraft(path) {
				err = errors.Join(err, c.remove(&c.Leftovers, path))
			}
			return nil
		})
	}
	return err
}

// sweep removes the entries of dir that are stale.
func (c *collector) sweep(dir string, stale func(path string) bool) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); stale(path) {
			err = errors.Join(err, c.remove(&c.Leftovers, path))
		}
	}
	return err
}

func isOldDraft(path string) bool {
	if !storage.IsDraft(filepath.Base(path)) {
		return false
	}
	info, err := os.Lstat(path)
	return err == nil && info.Mode().IsRegular() && time.Since(info.ModTime()) > maxDraftAge
}

func (c *collector) isStaleLog(path string) bool {
	id, _, _ := strings.Cut(filepath.Base(path), ".")
	run, err := c.ledger.Runs.Get(id)
	forgotten := job.IsID(id) && errors.Is(err, ledger.ErrNotFound)
	return forgotten || err == nil && run.State.Final() && !run.Open()
}

func (c *collector) isOfRemovedWorkspace(path string) bool {
	id := filepath.Base(path)
	workspaces, err := c.ledger.Workspaces()
	isItsOwn := func(w ledger.Workspace) bool { return w.ID == id }
	return job.IsID(id) && err == nil && !slices.ContainsFunc(workspaces, isItsOwn)
}

// isOfRevoked reports whether a folder has the name of no pool or machine.
// Setup locks that of a pool which it is making.
func (c *collector) isOfRevoked(path string) bool {
	if _, err := c.ledger.PlansFor(filepath.Base(path)); !errors.Is(err, ledger.ErrNotFound) {
		return false
	}
	lock, err := storage.TryLock(path)
	return err == nil && lock.Close() == nil
}

func (c *collector) sweepBootFiles() error {
	return c.remove(&c.Leftovers, netboot.Unused(c.client.Home.Netboot(), c.ledger.Members.IsUnknown)...)
}

// isStaleRecord reports whether path tells of outputs that landed in a folder that is gone.
func isStaleRecord(path string) bool {
	var record struct{ Folder string }
	data, err := storage.ReadFile(path, job.MaxResultsSize)
	if err != nil || json.Unmarshal(data, &record) != nil || record.Folder == "" {
		return false
	}
	_, err = os.Lstat(record.Folder)
	return errors.Is(err, fs.ErrNotExist)
}

// sweepBuilds removes the folders of builds that were killed. The caller must have seized the share, because a build
// holds the share between making its folder and locking it.
func (c *collector) sweepBuilds() error {
	return c.sweep(string(c.client.Home), func(path string) bool {
		number, ok := strings.CutPrefix(filepath.Base(path), "build-")
		if !ok || number == "" || strings.Trim(number, "0123456789") != "" {
			return false
		}
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			return false
		}
		lock, err := storage.TryLock(path)
		return err == nil && lock.Close() == nil
	})
}

// remove removes files or folders, and counts them. It goes on past one that it cannot remove.
func (c *collector) remove(total *tally, paths ...string) (first error) {
	for _, path := range paths {
		size, err := sizeOf(path)
		if err == nil && !c.DryRun {
			err = os.RemoveAll(path)
		}
		if err == nil {
			total.add(size)
		} else if first == nil && !errors.Is(err, fs.ErrNotExist) {
			first = fmt.Errorf("cannot remove %s: %w", path, err)
		}
	}
	return first
}

// sizeOf returns the size of a file or folder. It fails if something is mounted inside, as after a killed build.
func sizeOf(top string) (size int64, _ error) {
	var first *syscall.Stat_t
	err := filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		stat := info.Sys().(*syscall.Stat_t)
		switch {
		case !info.IsDir():
			size += min(info.Size(), stat.Blocks*512) // A disk image has holes.
		case first == nil:
			first = stat
		case stat.Dev != first.Dev:
			return fmt.Errorf("something is mounted at %s; unmount it first", path)
		}
		return nil
	})
	return size, err
}
