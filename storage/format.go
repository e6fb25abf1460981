package storage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
)

// A VersionError says that a document is in a format version that this build does not read.
type VersionError struct{ Got, Want int }

func (e *VersionError) Error() string {
	if e.Got > e.Want {
		return fmt.Sprintf("format version %d is newer than the %d that this Playpen reads; upgrade Playpen here",
			e.Got, e.Want)
	}
	return fmt.Sprintf("format version is %d, not %d", e.Got, e.Want)
}

// DecodeStrict decodes one JSON value into v, and refuses a field that v lacks.
func DecodeStrict(data []byte, v any) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.DisallowUnknownFields()
	if err := dec.Decode(v); err != nil {
		return err
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return errors.New("data follows the end of the JSON value")
	}
	return nil
}

// DecodeVersioned is DecodeStrict for an object with a "version" field. Another
// version is a *VersionError, whatever else the object holds.
func DecodeVersioned(data []byte, version int, v any) error {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	if head.Version != version {
		return &VersionError{Got: head.Version, Want: version}
	}
	return DecodeStrict(data, v)
}

// ReadDir is os.ReadDir, except that a missing folder counts as empty.
func ReadDir(dir string) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// ReadFile returns a small file's content, or an error if it holds more than limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadLimited(f, path, limit)
}

// ReadLimited is ReadFile for the rest of r, which its error calls by that name.
func ReadLimited(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", name, limit)
	}
	return data, nil
}
