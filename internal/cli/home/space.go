package home

import (
	"errors"
	"fmt"
	"io/fs"

	"playpen/internal/protocol/text"
	"playpen/storage"
)

// CheckSpace says why the host takes no new work, if one of its disks has less than minFree bytes free.
func (h Host) CheckSpace(minFree int64) error {
	if minFree == 0 {
		return nil
	}
	for _, dir := range []string{string(h), string(h.Share()), h.Bucket()} {
		free, err := storage.FreeSpace(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return err
		case free < minFree:
			return fmt.Errorf("the host's disk has %s free, less than min_free (%s), so it takes no new work; free space "+
				"with `playpen gc`, or lower min_free in the host's config.toml",
				text.Size(free), text.Size(minFree))
		}
	}
	return nil
}
