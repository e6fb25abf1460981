package gateway

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"
	"time"

	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// A node is a file, folder or link of a view. No path that a client sends is ever
// joined to a path of the host: a view maps it to a digest, or to nothing.
type node struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	content  storage.Ref
	target   string
	joined   *joined
	children func() ([]node, error)
}

func (n node) Name() string       { return n.name }
func (n node) Size() int64        { return n.content.Size }
func (n node) Mode() fs.FileMode  { return n.mode }
func (n node) ModTime() time.Time { return n.modified }
func (n node) IsDir() bool        { return n.mode.IsDir() }
func (n node) Sys() any           { return nil }

// epoch is the time of folders that no publication dates.
var epoch = time.Unix(0, 0)

func folder(name string, modified time.Time, children func() ([]node, error)) node {
	// Clients copy the mode, and could not fill a folder that is read-only.
	return node{name: name, mode: fs.ModeDir | 0o755, modified: modified, children: children}
}

// resolve finds a path in the peer's view:
//
//	/scripts/NAME[@sha256:HEX]/{bundle.json, index.json, files/…, sha256/HEX}
//	/{wheels,containers}/…     only for machines; see resolvePackage
//	/jobs/ID/sha256/HEX        only for the machine that has been given that run
//	/images/…                  see resolveImage
//	/rotations/KEY/bundle.json
//
// Pinned names, sha256/, jobs/, images/ and rotations/ are not listed.
func (p *peer) resolve(name string) (node, error) {
	top, rest, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+name), "/"), "/")
	name, rest, _ = strings.Cut(rest, "/")
	scripts := folder("scripts", epoch, p.gateway.listScripts)
	switch {
	case top == "":
		return folder("/", epoch, func() ([]node, error) { return []node{scripts}, nil }), nil
	case top == "scripts" && name == "":
		return scripts, nil
	case top == "scripts":
		return p.gateway.resolveScript(name, rest)
	case (top == string(share.Wheels) || top == string(share.Containers)) && p.isMachine():
		return p.gateway.resolvePackage(share.Kind(top), name, rest)
	case top == string(share.Rotations):
		return p.gateway.resolveRotation(name, rest)
	case top == "images" && !p.Reader:
		return p.resolveImage(name, rest)
	case top == "jobs" && p.isMachine():
		if run, ok := p.gateway.Runs.Assigned(p.Name, name); ok {
			return p.gateway.resolveDigest(rest, run.Index, run.Stdin)
		}
	}
	return node{}, fs.ErrNotExist
}

func (g *Gateway) listScripts() ([]node, error) {
	names, err := g.Share.Names(share.Scripts)
	var nodes []node
	for _, name := range names {
		if n, err := g.resolveScript(name, ""); err == nil {
			nodes = append(nodes, n)
		}
	}
	return nodes, err
}

func (g *Gateway) resolveScript(text, rest string) (node, error) {
	name, err := share.ParseName(text)
	if err != nil {
		return node{}, fs.ErrNotExist
	}
	item, err := g.Share.Lookup(share.Scripts, name)
	if errors.Is(err, share.ErrNotFound) {
		return node{}, fs.ErrNotExist
	} else if err != nil {
		return node{}, err
	}
	bundle, err := g.stored("bundle.json", item.Bundle)
	if err != nil {
		return node{}, err
	}
	// Each publication has a new bundle, so its time tells rclone what to copy again.
	files := fileView{g, item.Index, bundle.modified}
	index := node{name: "index.json", mode: 0o444, modified: bundle.modified, content: item.Index}
	switch first, below, _ := strings.Cut(rest, "/"); {
	case rest == "":
		return folder(text, bundle.modified, func() ([]node, error) { return []node{bundle, files.folder("files", "."), index}, nil }), nil
	case rest == bundle.name:
		return bundle, nil
	case rest == index.name:
		return index, nil
	case rest == "files":
		return files.folder("files", "."), nil
	case first == "files":
		return files.resolve(below)
	}
	return g.resolveDigest(rest, item.Index)
}

// resolveDigest finds sha256/HEX if that is the index, something in it, or an extra.
func (g *Gateway) resolveDigest(rest string, index storage.Ref, extra ...storage.Ref) (node, error) {
	if rest == wire.Joined {
		return g.resolveJoined(index)
	}
	digits, ok := strings.CutPrefix(rest, "sha256/")
	digest, err := storage.ParseDigest(digits)
	if !ok || err != nil {
		return node{}, fs.ErrNotExist
	}
	for _, ref := range append(extra, index) {
		if ref.Digest == digest {
			return g.stored(digits, ref)
		}
	}
	x, err := g.indexes.get(g.Share, index)
	if err != nil {
		return node{}, err
	}
	if !x.digests[digest] {
		return node{}, fs.ErrNotExist
	}
	return g.stored(digits, storage.Ref{Digest: digest})
}

// stored returns the node for content as it is on disk. Checking it is the reader's part.
func (g *Gateway) stored(name string, ref storage.Ref) (node, error) {
	info, err := os.Lstat(g.Share.Blobs().Path(ref.Digest))
	if err != nil {
		return node{}, err
	}
	ref.Size = info.Size()
	return node{name: name, mode: 0o444, modified: info.ModTime(), content: ref}, nil
}

// A fileView shows a file index as folders.
type fileView struct {
	gateway  *Gateway
	index    storage.Ref
	modified time.Time
}

func (v fileView) resolve(name string) (node, error) {
	x, err := v.gateway.indexes.get(v.gateway.Share, v.index)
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
	if e.Kind == tree.Folder {
		return v.folder(path.Base(e.Path), e.Path)
	}
	modes := map[tree.Kind]fs.FileMode{tree.File: 0o444, tree.Executable: 0o555, tree.Link: fs.ModeSymlink | 0o777}
	return node{name: path.Base(e.Path), mode: modes[e.Kind], modified: v.modified, content: e.Content, target: e.Target}
}

func (v fileView) folder(name, dir string) node {
	return folder(name, v.modified, func() ([]node, error) {
		x, err := v.gateway.indexes.get(v.gateway.Share, v.index)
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
