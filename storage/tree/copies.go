package tree

import (
	"os"
	"path"

	"playpen/storage"
)

// maxLinks is how many names one file is given. Every file system that has hard links allows that many.
const maxLinks = 1000

// A Copy is a file of a tree with the same content and kind as its Original.
type Copy struct{ Path, Original string }

// Distinct returns the tree without the files that repeat an earlier one, and those files.
// To unpack a tree that nobody will change, Unpack the first and LinkCopies the second.
func (x *Index) Distinct() (*Index, []Copy) {
	type key struct {
		kind    Kind
		content storage.Ref
	}
	originals, names := map[key]string{}, map[key]int{}
	distinct := &Index{}
	var copies []Copy
	for _, e := range x.entries {
		k := key{e.Kind, e.Content}
		if e.Content.Size > 0 && names[k]%maxLinks != 0 {
			copies = append(copies, Copy{Path: e.Path, Original: originals[k]})
		} else {
			originals[k] = e.Path
			distinct.entries = append(distinct.entries, e)
			distinct.size += e.Content.Size
		}
		names[k]++
	}
	return distinct, copies
}

// LinkCopies makes each copy a hard link to its original, which must be in dir already.
func LinkCopies(dir string, copies []Copy) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, c := range copies {
		if err := root.MkdirAll(path.Dir(c.Path), 0o755); err != nil {
			return err
		}
		if err := root.Link(c.Original, c.Path); err != nil {
			return err
		}
	}
	return nil
}
