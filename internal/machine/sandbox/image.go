//go:build linux

package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// PrepareRoot makes an unpacked image fit to be a Spec's Root. The sandbox is put
// together before the job is shut in, when a link of the image's would still lead into
// the machine. So each path that is used then is made a real folder, or a file of ours.
func PrepareRoot(dir string) error {
	var errs []error
	folder := func(path string) {
		at := dir
		for _, name := range strings.Split(path[1:], "/") {
			at = filepath.Join(at, name)
			if info, err := os.Lstat(at); errors.Join(errs...) == nil && (err != nil || !info.IsDir()) {
				errs = append(errs, os.RemoveAll(at), os.Mkdir(at, 0o755))
			}
		}
	}
	replace := func(path string, create func(path string) error) {
		if folder(filepath.Dir(path)); errors.Join(errs...) == nil {
			if errs = append(errs, os.RemoveAll(dir+path)); errors.Join(errs...) == nil {
				errs = append(errs, create(dir+path))
			}
		}
	}
	for _, path := range []string{"/dev", "/proc", "/sys", "/tmp", "/playpen", WorkDir, HomeDir} {
		folder(path)
	}
	for path, content := range generated {
		replace(path, func(path string) error { return os.WriteFile(path, []byte(content), 0o644) })
	}
	for path, target := range generatedLinks {
		replace(path, func(path string) error { return os.Symlink(target, path) })
	}
	return errors.Join(errs...)
}
