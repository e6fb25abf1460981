package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"playpen/storage"
)

// formerOf is a second name for an identity that is being replaced, by which its bytes are found and overwritten.
func formerOf(path string) string { return path + ".former" }

// whileLocked keeps our other programs from changing the identity meanwhile.
func (id Identity) whileLocked(ctx context.Context, change func() error) error {
	path := id.path + ".lock"
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*handshakeTimeout)
	defer cancel()
	lock, err := storage.Lock(ctx, path, false, nil)
	if err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// save puts id in place of the identity at its path, and overwrites that one, which may hold a golden key.
// It calls tellHost once the new file is written, so that a full disk is found first. An error from that stops it.
func (id Identity) save(tellHost func() error) error {
	draft, err := storage.NewDraft(id.path, 0o600, func(w io.Writer) error {
		enc := json.NewEncoder(w)
		enc.SetIndent("", "  ")
		return enc.Encode(id)
	})
	if err != nil {
		return err
	}
	defer draft.Discard()
	if err := eraseFormer(id.path); err != nil {
		return err
	}
	if err := os.Link(id.path, formerOf(id.path)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := tellHost(); err != nil {
		return errors.Join(err, eraseFormer(id.path))
	}
	draft.Replace = true
	if err := storage.Commit(draft); err != nil {
		return err
	}
	return eraseFormer(id.path)
}

// eraseFormer overwrites and removes the identity that the one at path has replaced, if that is still there.
func eraseFormer(path string) error {
	former, err := os.Lstat(formerOf(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	present, err := os.Lstat(path)
	if wasReplaced := err != nil || !os.SameFile(former, present); wasReplaced {
		if err := overwrite(formerOf(path)); err != nil {
			return err
		}
	}
	return os.Remove(formerOf(path))
}

func overwrite(path string) error {
	_ = os.Chmod(path, 0o600) // Its owner may have made it read-only.
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		_, err = f.Write(make([]byte, info.Size()))
	}
	return errors.Join(err, f.Sync())
}
