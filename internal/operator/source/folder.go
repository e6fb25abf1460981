package source

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/storage"
	"playpen/storage/tree"
)

// A folder is the user's own. Nothing that is done through it can leave it.
type folder struct {
	*os.Root
	home home.Host
	// deleted holds the paths that the plan removes.
	deleted map[string]bool
	spellings
}

// errNoParent says that a folder above a path is missing, so that nothing is at that path.
var errNoParent = errors.New("its folder is missing")

// checkParents returns a conflict if something other than an ordinary folder leads to a path.
func (f folder) checkParents(name string) error {
	for i, c := range name {
		if c != '/' {
			continue
		}
		dir := name[:i]
		info, err := f.Lstat(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && !info.IsDir() && f.deleted[dir]:
			return errNoParent
		case err != nil:
			return err
		case !info.IsDir():
			return conflict("your " + quote(dir) + " is a link or a file")
		case f.isOffLimits(dir):
			return conflict(quote(dir) + " is git's or Playpen's own folder")
		}
	}
	return nil
}

// isOffLimits finds the host's folder, and that of a repository, under any name.
func (f folder) isOffLimits(dir string) bool {
	has := func(name string) bool {
		_, err := f.Lstat(dir + "/" + name)
		return err == nil
	}
	return has("HEAD") && has("objects") && has("refs") || client.IsHostFolder(filepath.Join(f.Name(), dir), f.home)
}

// look returns what the user has at a change's path. Both results are zero if nothing is in the change's way.
func (f folder) look(c tree.Change) (fs.FileInfo, tree.Entry, error) {
	err := f.checkParents(c.Path)
	if errors.Is(err, errNoParent) || f.isReplacedByFile(c) {
		return nil, tree.Entry{}, nil
	}
	var info fs.FileInfo
	if err == nil {
		info, err = f.Lstat(c.Path)
	}
	yours := tree.Entry{Path: c.Path, Kind: tree.File}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, tree.Entry{}, nil
	case err != nil:
		return nil, yours, err
	case info.IsDir() && (!c.New.Exists() || f.becomesEmpty(c.Path)), f.belongsToTwin(c, info):
		return nil, tree.Entry{}, nil
	case !f.isSpelt(c.Path):
		return nil, yours, conflict("you have a file whose name differs only in letter case")
	case info.Mode().Type() == fs.ModeSymlink:
		yours.Kind = tree.Link
		yours.Target, err = f.Readlink(c.Path)
		return info, yours, err
	case !info.Mode().IsRegular():
		return nil, yours, conflict("you have a folder or a special file of that name")
	case info.Mode()&0o100 != 0:
		yours.Kind = tree.Executable
	}
	h := storage.NewHasher()
	err = f.content(c.Path).CopyTo(context.Background(), h, storage.Ref{})
	yours.Content = h.Ref()
	return info, yours, err
}

// isReplacedByFile reports whether a change deletes a path whose folder is a file or a link by now.
func (f folder) isReplacedByFile(c tree.Change) bool {
	for dir := path.Dir(c.Path); dir != "." && !c.New.Exists(); dir = path.Dir(dir) {
		if info, err := f.Lstat(dir); err == nil && !info.IsDir() {
			return true
		}
	}
	return false
}

// becomesEmpty reports whether the plan deletes every file in a folder.
func (f folder) becomesEmpty(dir string) bool {
	return fs.WalkDir(f.FS(), dir, func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && !f.deleted[name] {
			return fs.ErrExist
		}
		return err
	}) == nil
}

// leadsOut reports whether a new link would leave the folder, or reach what is off limits, by way of the user's links.
func (f folder) leadsOut(link, target string) bool {
	reached := path.Join(path.Dir(link), target)
	for dir := reached; dir != "."; dir = path.Dir(dir) {
		_, err := f.Stat(dir)
		isMissing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
		if err != nil && !isMissing || f.isOffLimits(dir) {
			return true
		}
	}
	return false
}

// content returns a source of one file's bytes.
func (f folder) content(name string) storage.Source {
	return storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
		file, err := f.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer file.Close()
		return storage.Stream(file).CopyTo(ctx, w, ref)
	})
}
