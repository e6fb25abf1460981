package bucket

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"playpen/storage"
)

const (
	historyVersion = 1
	maxHistory     = 1 << 20
	maxReceipt     = 1 << 20
)

// history lists the outside buckets that a host has used, so that it can say where
// results may be once its settings have changed.
type history struct {
	Version int      `json:"version"`
	Buckets []string `json:"buckets"`
}

func (d Dir) historyFile() string { return filepath.Join(string(d), "outside.json") }

func (d Dir) history() ([]string, error) {
	var h history
	data, err := storage.ReadFile(d.historyFile(), maxHistory)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := storage.DecodeVersioned(data, historyVersion, &h); err != nil {
		return nil, fmt.Errorf("%s: %w; it only lists earlier buckets, and can be deleted", d.historyFile(), err)
	}
	return h.Buckets, nil
}

func (d Dir) remember(outside *Service) error {
	buckets, err := d.history()
	if err != nil || slices.Contains(buckets, outside.String()) {
		return err
	}
	data, err := json.Marshal(history{historyVersion, append(buckets, outside.String())})
	if err == nil {
		err = storage.MakeDir(string(d))
	}
	if err != nil {
		return err
	}
	return storage.WriteFile(d.historyFile(), data, 0o600)
}

// An elsewhereError says that a run is in no bucket that is in use, and lists the earlier ones.
type elsewhereError []string

func (e elsewhereError) Error() string {
	return "the run is not in the bucket that is set now, and this host has also stored results in " +
		strings.Join(e, " and ") + "; to read them, put that bucket back under [bucket] in config.toml"
}
