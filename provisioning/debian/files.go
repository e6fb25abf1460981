package debian

import (
	"archive/tar"
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed guest
var guest embed.FS

// A File is added to a disk, and belongs to root there.
type File struct {
	// Path is absolute.
	Path string
	// From is a file or a folder of this computer, whose modes are kept. Without it,
	// the file has Data and Mode.
	From string
	// Archive, in place of all the other fields, is the path of what PackFiles has written.
	Archive string
	Data    []byte
	Mode    fs.FileMode
}

func guestFiles(folders ...string) (files []File, err error) {
	for _, folder := range folders {
		top := "guest/" + folder
		err = errors.Join(err, fs.WalkDir(guest, top, func(name string, d fs.DirEntry, err error) error {
			if err != nil || d.IsDir() {
				return err
			}
			f := File{Path: strings.TrimPrefix(name, top), Mode: 0o644}
			f.Data, err = guest.ReadFile(name)
			if bytes.HasPrefix(f.Data, []byte("#!")) {
				f.Mode = 0o755
			}
			files = append(files, f)
			return err
		}))
	}
	return files, err
}

// packAdditions gathers all that is added to the installed packages, and returns the folders that it needs.
func (b builder) packAdditions() ([]string, error) {
	kind := "machine"
	if b.Rescue {
		kind = "rescue"
	}
	files, err := guestFiles("common", kind)
	if err != nil {
		return nil, err
	}
	files = append(files, File{Path: "/etc/hostname", Data: []byte(b.hostname() + "\n"), Mode: 0o644})
	files = append(files, b.bootFiles()...)
	if b.WiFi != nil {
		config, err := b.WiFi.config()
		if err != nil {
			return nil, err
		}
		files = append(files, File{Path: "/etc/wpa_supplicant/playpen.conf", Data: config, Mode: 0o600})
	}
	return b.pack("additions.tar", append(files, b.Files...))
}

// pack is PackFiles into a new file of the build.
func (b builder) pack(name string, files []File) (folders []string, _ error) {
	out, err := os.OpenFile(b.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer out.Close()
	folders, err = PackFiles(out, files)
	return folders, errors.Join(err, out.Close())
}

// PackFiles writes files as a tar archive of regular files alone, and returns the folders that they lie in.
func PackFiles(out io.Writer, files []File) (folders []string, err error) {
	w := tar.NewWriter(out)
	add := func(at string, mode fs.FileMode, size int64, content io.Reader) error {
		at = path.Clean(at)[1:]
		folders = append(folders, path.Dir(at))
		modified := time.Now().Add(-time.Minute) // With the present time, tar may warn that it lies in the future.
		err := w.WriteHeader(&tar.Header{Name: at, Mode: int64(mode.Perm()), Size: size, ModTime: modified})
		if err == nil {
			_, err = io.Copy(w, content)
		}
		return err
	}
	for _, f := range files {
		switch {
		case f.Archive != "":
			err = addArchive(f.Archive, add)
		case !path.IsAbs(f.Path):
			err = fmt.Errorf("%q is not a place in the image; give a path that starts with /", f.Path)
		case f.From == "":
			err = add(f.Path, f.Mode, int64(len(f.Data)), bytes.NewReader(f.Data))
		default:
			err = addFrom(f.From, f.Path, add)
		}
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), w.Close()
}

// An adder adds one file at an absolute path of the disk.
type adder func(at string, mode fs.FileMode, size int64, content io.Reader) error

func addArchive(archive string, add adder) error {
	f, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer f.Close()
	for r := tar.NewReader(f); ; {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := add("/"+h.Name, fs.FileMode(h.Mode), h.Size, r); err != nil {
			return err
		}
	}
}

func addFrom(from, to string, add adder) error {
	top, err := filepath.EvalSymlinks(from)
	if err != nil {
		return fmt.Errorf("%w; check the path", err)
	}
	return filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is a link or a special file, which cannot be added; move it away, or name what it leads to",
				name)
		}
		below, err := filepath.Rel(top, name)
		if err != nil {
			return err
		}
		if below == "." && strings.HasSuffix(to, "/") {
			below = filepath.Base(from)
		}
		f, err := os.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		return add(path.Join(to, below), info.Mode(), info.Size(), f)
	})
}

// unpack puts the whole system in the folder root.
func (b builder) unpack(ctx context.Context, system string, folders []string) error {
	if err := os.Mkdir(b.path("root"), 0o755); err != nil {
		return err
	}
	extract := func(archive string) error {
		return b.runAsRoot(ctx, "tar", "--extract", "--force-local", "--numeric-owner",
			"--xattrs", "--xattrs-include=*", "--directory=root", "--file="+archive)
	}
	if err := extract(system); err != nil {
		return fmt.Errorf("%w; check the room in %s, and empty the cache if one is used", err, filepath.Dir(b.dir))
	}
	if err := makeFolders(b.path("root"), folders); err != nil {
		return err
	}
	return extract("additions.tar")
}

// makeFolders makes folders under top. It refuses a folder that lies behind an absolute link,
// which tar would follow out to this computer's own files.
func makeFolders(top string, folders []string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, folder := range folders {
		at := "."
		for part := range strings.SplitSeq(folder, "/") {
			at = path.Join(at, part)
			_, err := root.Stat(at)
			if errors.Is(err, fs.ErrNotExist) {
				err = errors.Join(root.Mkdir(at, 0o755), root.Chmod(at, 0o755))
			}
			if err != nil {
				return fmt.Errorf("/%s in the image is not a plain folder, so nothing can be added there; choose another place", at)
			}
		}
	}
	return nil
}
