package delivery

import (
	"io"
	"os"
	"sync"

	"playpen/internal/host/control"
)

// A spool is one log of an unfinished run, in a file that is opened at first use.
// It is not synced: the runner keeps its copy until the host has stored a log
// whose digest matches. It is safe for concurrent use.
type spool struct {
	path string

	mu      sync.Mutex
	file    *os.File
	length  int64
	removed bool
}

func (s *spool) open(flags int) error {
	if s.removed {
		return os.ErrClosed
	}
	if s.file != nil {
		return nil
	}
	f, err := os.OpenFile(s.path, os.O_RDWR|flags, 0o600)
	if err != nil {
		return err
	}
	if s.length, err = f.Seek(0, io.SeekEnd); err != nil {
		f.Close()
		return err
	}
	s.file = f
	return nil
}

func (s *spool) size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open(0) != nil {
		return 0
	}
	return s.length
}

// append adds data if offset is the end. What the user may have seen is never rewritten.
func (s *spool) append(offset int64, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.open(os.O_CREATE); err != nil {
		return err
	}
	if offset != s.length {
		return control.Retry("the log does not continue from there")
	}
	n, err := s.file.WriteAt(data, offset)
	s.length += int64(n)
	if err != nil { // On a full disk n leaves out the part that did fit, and that a follower can read.
		if end, seekErr := s.file.Seek(0, io.SeekEnd); seekErr == nil {
			s.length = end
		}
	}
	return err
}

// ReadAt implements io.ReaderAt.
func (s *spool) ReadAt(p []byte, offset int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open(0) != nil {
		return 0, io.EOF
	}
	return s.file.ReadAt(p, offset)
}

func (s *spool) reader() io.Reader { return io.NewSectionReader(s, 0, s.size()) }

// clear empties the spool.
func (s *spool) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open(0) == nil {
		s.file.Close()
		_ = os.Remove(s.path)
		s.file, s.length = nil, 0
	}
}

// remove empties the spool for good.
func (s *spool) remove() {
	s.clear()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removed = true
}
