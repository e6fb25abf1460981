package bucket

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

var errDropped = errors.New("the grant was withdrawn")

// Drop removes the objects under id.
func (d Dir) Drop(id string) error {
	blobs, err := d.run(id)
	if err != nil {
		return err
	}
	return os.RemoveAll(string(blobs))
}

// DropAll is Drop for every ID with that prefix, which cannot be empty.
func (d Dir) DropAll(prefix string) error { return d.each(prefix, d.Drop) }

// Drop removes the objects under id, and refuses the grants for it that are still out.
func (s *Server) Drop(id string) error {
	s.dropped.Store(id, true)
	return s.Dir.Drop(id)
}

// DropAll is Drop for every ID with that prefix, which cannot be empty.
func (s *Server) DropAll(prefix string) error { return s.each(prefix, s.Drop) }

func (d Dir) each(prefix string, do func(id string) error) error {
	if _, err := folderOf(prefix); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(string(d), "runs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			err = errors.Join(err, do(e.Name()))
		}
	}
	return err
}

// unlessDropped runs store, and leaves nothing of it if id is dropped before or meanwhile.
func (s *Server) unlessDropped(id string, store func() error) (err error) {
	if _, dropped := s.dropped.Load(id); !dropped {
		err = store()
	}
	if _, dropped := s.dropped.Load(id); dropped {
		_ = s.Drop(id)
		return errDropped
	}
	return err
}
