package site

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
)

// Check goes through the motions of Install and writes nothing. A machine that cannot
// unpack a set refuses every job that has it, so the host asks first.
func Check(ctx context.Context, wheels []string) error {
	isFolder := map[string]bool{packages: true, Bin: true, data: true}
	in := newInstaller(ctx, func(file string, _ fs.FileMode, content io.Reader) (int64, error) {
		for name := file; name != "."; name = path.Dir(name) {
			if len(path.Base(name)) > 255 {
				return 0, errors.New("a part of the name is longer than 255 bytes")
			}
			folder := name != file
			if was, taken := isFolder[name]; taken && was != folder {
				return 0, errors.New("the set would have a file and a folder of one name")
			}
			isFolder[name] = folder
		}
		return io.Copy(io.Discard, content)
	})
	for _, file := range wheels {
		if err := in.wheel(file); err != nil {
			return fmt.Errorf("%s cannot be unpacked (%w); add another version or build of it", filepath.Base(file), err)
		}
	}
	return nil
}
