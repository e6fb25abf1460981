package gateway

import (
	"io/fs"
	"path"
	"strings"
	"time"

	"playpen/storage"
	"playpen/storage/tree"
)

// A fileView shows a file index as folders.
type fileView struct {
	gateway  *Gateway
	index    storage.Ref
	modified time.Time
}

func (v fileView) resolve(name string) (node, error) {
	x, err := v.gateway.parsedIndex(v.index)
	if err != nil {
		return node{}, err
	}
	if e, ok := x.Find(name); ok {
		return v.node(e), nil
	}
	if len(x.Below(name)) == 0 {
		return node{}, fs.ErrNotExist
	}
	return v.folder(path.Base(name), name), nil
}

func (v fileView) node(e tree.Entry) node {
	name := path.Base(e.Path)
	if e.Kind == tree.Folder {
		return v.folder(name, e.Path)
	}
	modes := map[tree.Kind]fs.FileMode{tree.File: 0o444, tree.Executable: 0o555, tree.Link: fs.ModeSymlink | 0o777}
	return node{name: name, mode: modes[e.Kind], modified: v.modified, content: e.Content, target: e.Target}
}

func (v fileView) folder(name, dir string) node {
	return folder(name, v.modified, func() ([]node, error) {
		x, err := v.gateway.parsedIndex(v.index)
		if err != nil {
			return nil, err
		}
		var nodes []node
		seen := map[string]bool{}
		for _, e := range x.Below(dir) {
			child, _, deeper := strings.Cut(strings.TrimPrefix(e.Path, dir+"/"), "/")
			if deeper {
				e = tree.Entry{Path: path.Join(dir, child), Kind: tree.Folder}
			}
			if !seen[child] {
				seen[child], nodes = true, append(nodes, v.node(e))
			}
		}
		return nodes, nil
	})
}
