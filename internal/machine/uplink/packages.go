package uplink

import (
	"errors"
	"fmt"
	"io/fs"

	"playpen/storage"
	"playpen/storage/share"
)

// Package returns the unverified bundle of a wheel set or a container, and the source of its content.
func (l *Link) Package(kind share.Kind, pinned share.Name) ([]byte, storage.Source, error) {
	dir := "/" + string(kind) + "/" + pinned.String()
	bundle, err := l.readBundle(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("the host no longer has that version; add it again with `playpen %s add`", kind)
	}
	return bundle, remote{l.files, dir}, err
}
