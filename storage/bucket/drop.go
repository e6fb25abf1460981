package bucket

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"playpen/storage"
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

// Drop removes the objects under id, and refuses the grants for it that are still out.
func (s *Server) Drop(id string) error {
	s.dropped.Store(id, true)
	return s.Dir.Drop(id)
}

// DropAll is Drop for every ID with that prefix, which cannot be empty.
func (s *Server) DropAll(prefix string) error {
	if _, err := folderOf(prefix); err != nil {
		return err
	}
	entries, err := storage.ReadDir(filepath.Join(string(s.Dir), "runs"))
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) {
			err = errors.Join(err, s.Drop(e.Name()))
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
