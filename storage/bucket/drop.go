package bucket

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

var errDropped = errors.New("the grant was withdrawn")

// Drop removes the objects under id, and refuses the grants for it that are still out.
func (s *Server) Drop(id string) error {
	blobs, err := s.run(id)
	if err != nil {
		return err
	}
	s.dropped.Store(id, true)
	return os.RemoveAll(string(blobs))
}

// DropAll is Drop for every ID with that prefix.
func (s *Server) DropAll(prefix string) error {
	entries, err := os.ReadDir(filepath.Join(string(s.Dir), "runs"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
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
