package source

import (
	"io/fs"
	"os"
	"path"

	"golang.org/x/text/unicode/norm"

	"playpen/internal/protocol/job"
	"playpen/storage/tree"
)

// spellings tells apart names that differ only in letter case. On a disk that ignores it, they lead to one file.
type spellings struct {
	// twins holds the paths that were sent, by their folded form.
	twins map[string][]string
	// listed holds the names in each folder that has been read.
	listed map[string]map[string]bool
}

func newSpellings(base *tree.Index) spellings {
	s := spellings{twins: map[string][]string{}, listed: map[string]map[string]bool{}}
	for _, e := range base.Entries() {
		folded := job.Fold(e.Path)
		s.twins[folded] = append(s.twins[folded], e.Path)
	}
	return s
}

// isSpelt reports whether a file's folder lists it under exactly that last name. Some disks recode accents.
func (f folder) isSpelt(name string) bool {
	dir := path.Dir(name)
	if f.listed[dir] == nil {
		f.listed[dir] = map[string]bool{}
		entries, _ := fs.ReadDir(f.FS(), dir)
		for _, e := range entries {
			f.listed[dir][norm.NFC.String(e.Name())] = true
		}
	}
	return f.listed[dir][norm.NFC.String(path.Base(name))]
}

// belongsToTwin reports whether the file that a change's path leads to is not that change's concern: a deletion
// would hit a file that is to stay, or a new file finds one that is deleted first.
func (f folder) belongsToTwin(c tree.Change, there fs.FileInfo) bool {
	for _, twin := range f.twins[job.Fold(c.Path)] {
		info, _ := f.Lstat(twin)
		if twin != c.Path && os.SameFile(info, there) && f.isSpelt(twin) && f.deleted[twin] == c.New.Exists() {
			return true
		}
	}
	return !c.New.Exists() && !f.isSpelt(c.Path)
}
