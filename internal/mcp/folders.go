package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"playpen/internal/client/ignore"
	"playpen/internal/text"
	"playpen/storage/tree"
)

// folders are where files may come from. They stay open, and every read goes through
// them, so no link leads out whenever it is made.
type folders []*os.Root

func openFolders(dirs, secret []string) (f folders, err error) {
	for _, dir := range dirs {
		root, err := openFolder(dir, secret)
		if err != nil {
			f.close()
			return nil, err
		}
		f = append(f, root)
	}
	return f, nil
}

func openFolder(dir string, secret []string) (*os.Root, error) {
	if err := keepApart("--files-from", dir, secret); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fmt.Errorf("--files-from: %w; name a folder that exists", err)
	}
	return root, nil
}

func (f folders) close() {
	for _, root := range f {
		root.Close()
	}
}

func (f folders) String() string {
	names := make([]string, len(f))
	for i, root := range f {
		names[i] = root.Name()
	}
	return strings.Join(names, ", ")
}

// find returns the first folder that has name, and the path in it.
func (f folders) find(name string) (*os.Root, string, error) {
	if len(f) == 0 {
		return nil, "", errors.New("no files may be sent; ask the user to start `playpen mcp` with --files-from DIR")
	}
	for _, root := range f {
		inside := name
		if filepath.IsAbs(name) {
			inside, _ = filepath.Rel(root.Name(), name)
		}
		if !filepath.IsLocal(inside) {
			continue
		}
		if inside = path.Clean(inside); inside != "." && strings.Contains("/"+inside, "/.") {
			return nil, "", fmt.Errorf("%.200q is hidden, and hidden files are not sent; ask the user for a copy under another name", name)
		}
		if _, err := root.Stat(inside); err != nil {
			continue
		}
		for p := inside; p != "."; p = path.Dir(p) { // A link may lead to what is hidden.
			if _, err := root.Readlink(p); err == nil {
				return nil, "", fmt.Errorf("%.200q is or lies behind a link, and links are not followed; name the file itself", name)
			}
		}
		return root, inside, nil
	}
	return nil, "", fmt.Errorf("%.200q is not in a folder that files may come from (%s); check its name, or ask the user to put it there", name, f)
}

// stage copies the named files and folders into dest, each at its path in its permitted folder.
// It returns what it left out of the folders.
func (f folders) stage(ctx context.Context, names []string, dest *os.Root) (ignore.LeftOut, error) {
	c := copier{dest: dest, files: tree.MaxFiles, bytes: tree.MaxBytes}
	for _, name := range names {
		root, inside, err := f.find(name)
		if err != nil {
			return c.leftOut, err
		}
		if err := c.copyNamed(ctx, root, inside); err != nil {
			return c.leftOut, fmt.Errorf("cannot send %.200q: %w", name, err)
		}
	}
	return c.leftOut, nil
}

// A copier counts down what a job may still hold.
type copier struct {
	dest         *os.Root
	files, bytes int64
	leftOut      ignore.LeftOut
}

// copyNamed copies a file or a folder that the model named. Naming one overrides a .gitignore, as --file does.
// It does not override the rule on credentials or a .playpenignore, because the model is not the user.
func (c *copier) copyNamed(ctx context.Context, root *os.Root, name string) error {
	rules, err := ignore.Open(root.Name(), ignore.Options{Named: []string{name}})
	if err != nil {
		return err
	}
	reached := "."
	for part := range strings.SplitSeq(name, "/") {
		if reached = path.Join(reached, part); reached == "." {
			break
		}
		info, err := root.Stat(reached)
		if err != nil {
			return err
		}
		if rules.Judge(reached, info.IsDir()) != ignore.None {
			return fmt.Errorf("%.200q holds credentials or is excluded; only the user can allow it, with a ! line in .playpenignore", reached)
		}
		if !info.IsDir() {
			return c.copy(root, reached)
		}
		if rules, err = rules.EnterNamed(reached); err != nil {
			return err
		}
	}
	return c.copyFolder(ctx, root, name, rules)
}

func (c *copier) copyFolder(ctx context.Context, root *os.Root, dir string, rules *ignore.Folder) error {
	entries, err := fs.ReadDir(root.FS(), dir)
	for _, e := range entries {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			break
		}
		name := path.Join(dir, e.Name())
		why := rules.Judge(name, e.IsDir())
		hidden := strings.HasPrefix(e.Name(), ".") && !ignore.IsEnvTemplate(name)
		switch {
		case why != ignore.None:
			c.leftOut.Add(name, why)
		case hidden && !rules.BringsBack(name, e.IsDir()):
		case e.IsDir():
			var inner *ignore.Folder
			if inner, err = rules.Enter(name); err == nil {
				err = c.copyFolder(ctx, root, name, inner)
			}
		case e.Type().IsRegular():
			err = c.copy(root, name)
		}
	}
	return err
}

func (c *copier) copy(from *os.Root, name string) error {
	source, info, err := openRegular(from, name)
	if err != nil {
		return err
	}
	defer source.Close()
	if c.files, c.bytes = c.files-1, c.bytes-info.Size(); c.files < 0 || c.bytes < 0 {
		return fmt.Errorf("over the limit of %d files and %s; name fewer", tree.MaxFiles, text.Size(tree.MaxBytes))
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

// openRegular never waits on a pipe, and judges the file that it opened rather than the name.
func openRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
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
