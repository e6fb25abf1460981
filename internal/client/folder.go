package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"playpen/internal/job"
	"playpen/internal/text"
	"playpen/storage"
	"playpen/storage/tree"
)

const ignoreFile = ".playpenignore"

var defaultExcludes = []string{".git", ".env*", ".venv", "node_modules", "__pycache__", "playpen-out"}

// addFolder lists what is in source, at dest. It follows no link in there, so that
// nothing from outside the folder is sent.
func (g *gatherer) addFolder(source, dest string, extra bool) error {
	if g.isSecret(source) {
		return errSecret(source)
	}
	rules, err := g.readRules(source)
	if err != nil {
		return err
	}
	var walk func(dir string) error
	walk = func(dir string) error {
		entries, err := os.ReadDir(filepath.Join(source, dir))
		if err != nil {
			return unreadable(filepath.Join(source, dir), err)
		}
		before := len(g.files)
		for _, e := range entries {
			name := path.Join(dir, e.Name())
			full := filepath.Join(source, name)
			switch {
			case rules.exclude(name, e.IsDir()):
				g.Excluded = append(g.Excluded, path.Join(dest, name))
			case e.IsDir() && (same(full, g.Home) || same(full, g.Keys)):
				g.note("left out %s, which holds the host's keys", full)
			case e.IsDir():
				err = walk(name)
			default:
				var f *file
				if f, err = g.describe(full, name, e); f != nil {
					f.Path, f.extra = path.Join(dest, name), extra
					err = g.add(f)
				}
			}
			if err != nil {
				return err
			}
		}
		// Scripts expect an empty folder, such as out/, to be there too.
		if name := path.Join(dest, dir); len(g.files) == before && name != "." {
			return g.add(&file{Entry: tree.Entry{Path: name, Kind: tree.Folder}})
		}
		return nil
	}
	return walk(".")
}

// describe returns nil for something that is left out.
func (g *gatherer) describe(full, name string, e fs.DirEntry) (*file, error) {
	info, err := e.Info()
	switch {
	case err != nil:
		return nil, unreadable(full, err)
	case info.Mode().IsRegular():
		return regular(full, name, info), nil
	case info.Mode()&fs.ModeSymlink == 0:
		g.note("left out %s, which is not a regular file", full)
		return nil, nil
	}
	target, err := os.Readlink(full)
	if err != nil {
		return nil, unreadable(full, err)
	}
	if path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(name), target)) {
		g.note("left out %s, a link to outside the folder; to send what it points to, name it with --file", full)
		return nil, nil
	}
	return &file{Entry: tree.Entry{Kind: tree.Link, Target: target}}, nil
}

// rules are globs as in .gitignore: the last that matches decides, and ! brings a path back.
type rules []string

func (g *gatherer) readRules(folder string) (rules, error) {
	name := filepath.Join(folder, ignoreFile)
	data, err := storage.ReadFile(name, 1<<20)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, unreadable(name, err)
	}
	data, _ = text.Mend(data)
	r := append(rules{}, defaultExcludes...)
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if strings.ToValidUTF8(line, "") != line || strings.ContainsRune(line, 0) {
			return nil, fmt.Errorf("%s, line %d is not UTF-8 text; save the file as UTF-8", name, i+1)
		}
		if err := job.CheckGlob(line); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", name, i+1, err)
		}
		r = append(r, line)
	}
	for _, glob := range g.Exclude {
		if err := job.CheckGlob(glob); err != nil {
			return nil, fmt.Errorf("--exclude: %w", err)
		}
	}
	return append(r, g.Exclude...), nil
}

func (r rules) exclude(name string, folder bool) (excluded bool) {
	for _, rule := range r {
		glob, back := strings.CutPrefix(rule, "!")
		if (folder || !strings.HasSuffix(glob, "/")) && job.Match(glob, name) {
			excluded = !back
		}
	}
	return excluded
}
