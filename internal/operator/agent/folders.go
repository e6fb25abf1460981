package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"playpen/internal/cli/home"
	"playpen/internal/operator/client/ignore"
)

// Folders are where a model may take files from. They stay open and every read goes through them,
// so no link leads out, whenever it was made.
type Folders []*os.Root

// OpenFolders refuses a folder that overlaps the host's.
func OpenFolders(dirs []string, h home.Host) (f Folders, err error) {
	for _, dir := range dirs {
		root, err := openFolder(dir, h)
		if err != nil {
			f.Close()
			return nil, err
		}
		f = append(f, root)
	}
	return f, nil
}

func openFolder(dir string, h home.Host) (*os.Root, error) {
	if err := CheckApart("--files-from", dir, h); err != nil {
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

// Close closes the folders.
func (f Folders) Close() {
	for _, root := range f {
		root.Close()
	}
}

func (f Folders) String() string {
	names := make([]string, len(f))
	for i, root := range f {
		names[i] = root.Name()
	}
	return strings.Join(names, ", ")
}

// find returns the first folder that has name, and the path in it.
func (f Folders) find(name string) (*os.Root, string, error) {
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
		inside = path.Clean(inside)
		if inside != "." && strings.Contains("/"+inside, "/.") {
			return nil, "",
				fmt.Errorf("%.200q is hidden, and hidden files are not sent; ask the user for a copy under another name", name)
		}
		if _, err := root.Stat(inside); err != nil {
			continue
		}
		for p := inside; p != "."; p = path.Dir(p) { // A link may lead to what is hidden.
			if _, err := root.Readlink(p); err == nil {
				return nil, "", fmt.Errorf("%.200q is or lies behind a link, and links are not followed; name the file itself",
					name)
			}
		}
		return root, inside, nil
	}
	return nil, "", fmt.Errorf("%.200q is not in a folder that files may come from (%s); "+
		"check its name, or ask the user to put it there", name, f)
}

// Copy copies the files and folders that a model named, each to its path in its permitted folder.
// It passes over a file that was sent before and has not changed, unless the model has deleted it and names it itself.
func (f Folders) Copy(ctx context.Context, c *Copier, names []string) error {
	for _, name := range names {
		root, inside, err := f.find(name)
		if err != nil {
			return BadBlockError{err}
		}
		err = walkNamed(root, inside, c.home, func(file string, why ignore.Reason) error {
			c.leftOut.Add(file, why)
			if why != ignore.None || ctx.Err() != nil {
				return ctx.Err()
			}
			isWantedBack := file == inside && c.seen[file].Deleted
			if !isWantedBack && c.isUnchanged(root, file) {
				return nil
			}
			return c.copy(root, file, origin{})
		})
		if err != nil {
			return badBlock("cannot send %.200q: %w", name, err)
		}
	}
	return nil
}

// walkNamed is walk for a file or a folder that the model named. Naming one overrides a .gitignore, as --file does.
// It does not override the rule on credentials or a .playpenignore, because the model is not the user.
func walkNamed(root *os.Root, name string, h home.Host, visit func(string, ignore.Reason) error) error {
	rules, err := ignore.Open(root.Name(), ignore.Options{Named: []string{name}})
	if err != nil {
		return err
	}
	for reached := "."; reached != name; {
		next, _, _ := strings.Cut(strings.TrimPrefix(name, reached+"/"), "/")
		reached = path.Join(reached, next)
		info, err := root.Stat(reached)
		if err != nil {
			return err
		}
		if rules.Judge(reached, info.IsDir()) != ignore.None {
			return fmt.Errorf("%.200q holds credentials or is excluded; "+
				"only the user can allow it, with a ! line in .playpenignore", reached)
		}
		if !info.IsDir() {
			return visit(reached, ignore.None)
		}
		if rules, err = rules.EnterNamed(reached); err != nil {
			return err
		}
	}
	return walk(root, name, rules, h, visit)
}
