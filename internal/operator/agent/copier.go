package agent

import (
	"cmp"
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
	"playpen/storage"
	"playpen/storage/tree"
)

// A Copier gathers the files that go to a workspace, within the limits of a job's input. It copies them to a folder
// of its own, so that one that changes meanwhile cannot fail the run.
type Copier struct {
	dest         *os.Root
	home         home.Host
	files, bytes int64
	// fresh is what is to be added to seen once the files have reached the workspace.
	seen, fresh Seen
	leftOut     ignore.LeftOut
	// stillDeleted counts the user's own files that stay behind because an earlier conversation deleted them.
	stillDeleted int
}

// AddFiles copies the files that go with a block.
type AddFiles func(*Copier) error

func newCopier(h home.Host, seen Seen) (*Copier, error) {
	dir, err := os.MkdirTemp("", "playpen-")
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Copier{dest: root, home: h, seen: seen, fresh: Seen{}}, nil
}

func (c *Copier) close() {
	c.dest.Close()
	_ = os.RemoveAll(c.dest.Name())
}

func (c *Copier) addBlock(b Block) error {
	err := c.dest.MkdirAll(path.Dir(b.Filename), 0o700)
	if err == nil {
		err = c.dest.WriteFile(b.Filename, []byte(b.Code), 0o600)
	}
	if err != nil {
		return badBlock("cannot save the code: %w; choose another name", err)
	}
	c.files++
	return nil
}

// isUnchanged reports whether a file still has the content that the workspace was given, or gave.
// Sending it again would undo what the model has done to it since.
func (c *Copier) isUnchanged(from *os.Root, name string) bool {
	before, known := c.seen[name]
	if !known || before.Stamp == stampOf(from, name) {
		return known
	}
	file, info, err := OpenRegular(from, name)
	if err != nil {
		return false
	}
	defer file.Close()
	if info.Size() != before.Content.Size {
		return false
	}
	content, err := storage.Measure(io.LimitReader(file, info.Size()))
	if err != nil || content != before.Content {
		return false
	}
	before.Stamp = client.Stamp(info)
	c.fresh[name] = before
	return true
}

// stampOf returns a text that changes whenever the file does. It is empty if the file has gone.
func stampOf(root *os.Root, name string) string {
	info, err := root.Lstat(name)
	if err != nil {
		return ""
	}
	return client.Stamp(info)
}

// copy reads through from, so no link leads out of that folder, whenever the link was made.
func (c *Copier) copy(from *os.Root, name string, as origin) error {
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
	mode := 0o600 | info.Mode()&0o100
	if as.Executable {
		mode |= 0o100
	}
	file, err := c.create(cmp.Or(as.Name, name), mode)
	if err != nil && as.Name != "" { // The machine chose that name, and it must not stop every later conversation.
		file, err = c.create(name, mode)
	}
	if err != nil {
		return err
	}
	content, err := storage.Measure(io.TeeReader(io.LimitReader(source, info.Size()), file))
	c.fresh[name] = Version{Stamp: client.Stamp(info), Content: content}
	return errors.Join(err, file.Close())
}

func (c *Copier) create(name string, mode fs.FileMode) (*os.File, error) {
	if err := c.dest.MkdirAll(path.Dir(name), 0o700); err != nil {
		return nil, err
	}
	return c.dest.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, mode)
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
