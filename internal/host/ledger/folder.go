package ledger

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"playpen/storage"
)

// A Folder says where a host keeps its state.
type Folder interface {
	// Ledger is the path of the database, directly in the folder that playpen-serve locks.
	Ledger() string
	// Spool is a folder that is made only after the ledger. It shows that the host has had one.
	Spool() string
}

// A LostError says that a host's ledger has been deleted or emptied.
type LostError struct{ Path string }

func (e *LostError) Error() string {
	return fmt.Sprintf("the ledger %s is missing or empty, and it held this host's machines and runs; "+
		"stop `playpen-serve`, delete any -wal and -shm file beside it, and put it back from a backup, "+
		"or start an empty one with `playpen init --new-ledger`", e.Path)
}

// OpenIn opens the ledger of a host. It creates one only for a host that has never had any,
// since an empty ledger in the place of a lost one would hide the loss.
func OpenIn(host Folder) (*Ledger, error) {
	if _, err := os.Stat(host.Spool()); err == nil {
		if err := checkPresent(host.Ledger()); err != nil {
			return nil, err
		}
	}
	l, err := Open(host.Ledger())
	if err != nil {
		return nil, err
	}
	if err := storage.MakeDir(host.Spool()); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Replace gives a host an empty ledger in the place of one that is lost.
func Replace(host Folder) error {
	path := host.Ledger()
	lock, err := storage.TryLock(filepath.Dir(path))
	if errors.Is(err, storage.ErrLocked) {
		return errors.New("playpen-serve has the old ledger open; stop it first")
	} else if err != nil {
		return err
	}
	defer lock.Close()
	err = checkPresent(path)
	if err == nil {
		return fmt.Errorf("the ledger %s is there; if it is damaged beyond repair, move it away first", path)
	}
	if !errors.As(err, new(*LostError)) {
		return err
	}
	for _, suffix := range []string{"-wal", "-shm"} {
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	l, err := Open(path)
	if err != nil {
		return err
	}
	return l.Close()
}

// CheckPresent returns a *LostError if the file was deleted after it was opened.
// SQLite would go on writing to it, and all of that would be gone once it is closed.
func (l *Ledger) CheckPresent() error { return checkPresent(l.path) }

func checkPresent(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return &LostError{Path: path}
	}
	return err
}
