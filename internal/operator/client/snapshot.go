package client

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"playpen/internal/cli/home"
)

// A Snapshot says how each file of an Input stands on disk, by its real path. Two differ
// if a file was saved, replaced, added or removed between them.
type Snapshot map[string]stamp

// Snapshot looks at the files that a run would send, and reads none. It leaves out
// editors' scratch files in folders, and the files in own, such as where our output goes.
func (in Input) Snapshot(h home.Host, own ...fs.FileInfo) Snapshot {
	s := Snapshot{}
	for _, source := range in.sources() {
		source = realPath(source)
		if !isFolder(source) {
			if info, err := os.Stat(source); err == nil {
				s[source] = stampOf(info)
			}
			continue
		}
		g := newGatherer(in, h, &Pack{})
		if err := g.addFolder(source, ".", false); err != nil {
			s[source] = stamp{Size: -1} // Correcting the mistake then counts as a change.
		}
		for name := range g.files {
			path := filepath.Join(source, name)
			info, err := os.Lstat(path)
			isOwn := slices.ContainsFunc(own, func(o fs.FileInfo) bool { return os.SameFile(o, info) })
			if err == nil && !info.IsDir() && !isScratch(info.Name()) && !isOwn {
				s[path] = stampOf(info)
			}
		}
	}
	return s
}

// Accept copies into s how one file changed between two other snapshots, so that it does not count as a change.
func (s Snapshot) Accept(path string, before, after Snapshot) {
	path = realPath(path)
	if before[path] != after[path] {
		s[path] = after[path]
	}
}

// Changed returns, in order, the paths that differ in now.
func (s Snapshot) Changed(now Snapshot) (paths []string) {
	for path := range now {
		if s[path] != now[path] {
			paths = append(paths, path)
		}
	}
	for path := range s {
		if _, there := now[path]; !there {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// CheckRepeatable refuses an Input that can be read only once.
func (in Input) CheckRepeatable() error {
	for _, source := range in.sources() {
		if source == "-" {
			return errors.New("stdin can be read only once; give a file or a folder")
		}
		info, err := os.Stat(source)
		if err == nil && !info.IsDir() && !info.Mode().IsRegular() && source != os.DevNull {
			return fmt.Errorf("%s can be read only once; give a file or a folder", source)
		}
	}
	return nil
}

func (in Input) sources() []string {
	sources := []string{in.Target}
	for _, spec := range in.Files {
		source, _ := splitFileSpec(spec)
		sources = append(sources, source)
	}
	return slices.DeleteFunc(append(sources, in.StdinFile), func(source string) bool { return source == "" })
}

func realPath(path string) string {
	if whole, err := filepath.Abs(path); err == nil {
		path = whole
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return path
}

// isScratch reports whether an editor or a file manager writes such a file without being told to save.
func isScratch(name string) bool {
	patterns := []string{".*.sw?", "*~", ".#*", "#*#", "4913", "*.kate-swp", "*___jb_*___", ".DS_Store"}
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name)
		return matched
	})
}
