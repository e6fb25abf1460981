package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/client/ignore"
	"playpen/internal/protocol/text"
	"playpen/storage/tree"
)

// A Copier puts the user's files beside a block, within the limits of a job's input.
type Copier struct {
	dest         *os.Root
	home         home.Host
	files, bytes int64
}

// copy reads through from, so no link leads out of that folder, whenever the link was made.
func (c *Copier) copy(from *os.Root, name string) error {
	before, err := from.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // It was removed since the folder was listed.
	}
	source, info, err := OpenRegular(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	if !os.SameFile(before, info) {
		return fmt.Errorf("%s is a link, or was replaced while it was being read", name)
	}
	c.files++
	c.bytes += info.Size()
	if c.files > tree.MaxFiles || c.bytes > tree.MaxBytes {
		return fmt.Errorf("the files are over the limit of %d, or of %s; send fewer, or move some out",
			tree.MaxFiles, text.Size(tree.MaxBytes))
	}
	if err := c.dest.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := c.dest.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600|info.Mode()&0o100)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, io.LimitReader(source, info.Size()))
	return errors.Join(err, file.Close())
}

// OpenRegular opens a regular file. It never waits on a pipe, and judges the file that it opened rather than the name.
func OpenRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file; name one that is")
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// walk visits the regular files below dir that may be sent, with ignore.None, and the paths that the rules leave out.
// It passes over links, hidden names, names that are not plain text, and the host's folder.
func walk(root *os.Root, dir string, rules *ignore.Folder, h home.Host, visit func(string, ignore.Reason) error) error {
	entries, err := fs.ReadDir(root.FS(), dir)
	for _, e := range entries {
		if err != nil {
			break
		}
		name := path.Join(dir, e.Name())
		why := rules.Judge(name, e.IsDir())
		wanted := !isHidden(name) || ignore.IsEnvTemplate(name) || rules.BringsBack(name, e.IsDir())
		switch {
		case why != ignore.None:
			err = visit(name, why)
		case !wanted || text.Line(name) != name:
		case e.Type().IsRegular():
			err = visit(name, why)
		case e.IsDir() && !client.IsHostFolder(filepath.Join(root.Name(), name), h):
			var inner *ignore.Folder
			if inner, err = rules.Enter(name); err == nil {
				err = walk(root, name, inner, h, visit)
			}
		}
	}
	return err
}

func isHidden(name string) bool { return strings.HasPrefix(path.Base(name), ".") }
