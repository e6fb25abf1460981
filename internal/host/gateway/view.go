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
)

// A node is a file, folder or link of a view. No path that a client sends is ever
// joined to a path of the host: a view maps it to a digest, or to nothing.
type node struct {
	name     string
	mode     fs.FileMode
	modified time.Time
	content  storage.Ref
	target   string
	joined   *joinedFiles
	children func() ([]node, error)
}

func (n node) Name() string       { return n.name }
func (n node) Size() int64        { return n.content.Size }
func (n node) Mode() fs.FileMode  { return n.mode }
func (n node) ModTime() time.Time { return n.modified }
func (n node) IsDir() bool        { return n.mode.IsDir() }
func (n node) Sys() any           { return nil }

// epoch is the modification time of the folders that belong to no publication.
var epoch = time.Unix(0, 0)

func folder(name string, modified time.Time, children func() ([]node, error)) node {
	// Clients copy the mode, and could not fill a folder that is read-only.
	return node{name: name, mode: fs.ModeDir | 0o755, modified: modified, children: children}
}

func fixedFolder(name string, modified time.Time, children ...node) node {
	return folder(name, modified, func() ([]node, error) { return children, nil })
}

// resolve finds a path in the peer's view:
//
//	/scripts/NAME[@sha256:HEX]/{bundle.json, index.json, files/…, sha256/HEX}
//	/{wheels,containers,runners}/…  only for machines; see resolvePackage
//	/jobs/ID/sha256/HEX        only for the machine that has been given that run
//	/images/…                  only for rescue systems; see resolveImage
//	/rotations/KEY/bundle.json
//
// Pinned names, sha256/, jobs/, images/ and rotations/ are not listed.
func (p *peer) resolve(name string) (node, error) {
	top, rest, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+name), "/"), "/")
	name, rest, _ = strings.Cut(rest, "/")
	scripts := p.gateway.folderOf(share.Scripts, p.gateway.resolveScript)
	isOwnImage := top == "images" && name == p.onlyImage.String()
	switch {
	case p.isInvitedRescuer() && !isOwnImage:
		return node{}, fs.ErrNotExist
	case top == "":
		return fixedFolder("/", epoch, scripts), nil
	case top == "scripts" && name == "":
		return scripts, nil
	case top == "scripts":
		return p.gateway.resolveScript(name, rest)
	case isPackage(share.Kind(top)) && p.isMachine():
		return p.gateway.resolvePackage(share.Kind(top), name, rest)
	case top == string(share.Rotations):
		return p.gateway.resolveRotation(name, rest)
	case top == "images" && p.Rescue:
		return p.resolveImage(name, rest)
	case top == "images" && p.isMachine():
		return node{}, errTakesJobs
	case top == "jobs" && p.isMachine():
		if run, ok := p.gateway.Runs.Assigned(p.Name, name); ok {
			return p.gateway.resolveDigest(rest, run.Index, run.Stdin)
		}
	}
	return node{}, fs.ErrNotExist
}

func isPackage(kind share.Kind) bool {
	return kind == share.Wheels || kind == share.Containers || kind == share.Runners
}

// folderOf returns the folder of all names of one kind that resolve finds.
func (g *Gateway) folderOf(kind share.Kind, resolve func(name, rest string) (node, error)) node {
	return folder(string(kind), epoch, func() (nodes []node, _ error) {
		names, err := g.Share.Names(kind)
		for _, name := range names {
			if n, err := resolve(name, ""); err == nil {
				nodes = append(nodes, n)
			}
		}
		return nodes, err
	})
}

// lookup finds NAME[@sha256:HEX] in the share. If that is malformed or is not there, the error is fs.ErrNotExist.
func (g *Gateway) lookup(kind share.Kind, text string) (share.Item, error) {
	name, err := share.ParseName(text)
	needsPin := isPackage(kind) // A machine learns a pin only from a job, or from an order to prepare a set.
	if err != nil || needsPin && !name.IsPinned() {
		return share.Item{}, fs.ErrNotExist
	}
	item, err := g.Share.Lookup(kind, name)
	if errors.Is(err, share.ErrNotFound) && needsPin {
		item, err = g.Share.LookupKept(name.Pin)
	}
	if errors.Is(err, share.ErrNotFound) {
		err = fs.ErrNotExist
	}
	return item, err
}

// resolvePackage finds bundle.json or sha256/HEX of a wheel set, a container or a runner.
func (g *Gateway) resolvePackage(kind share.Kind, name, rest string) (node, error) {
	item, err := g.lookup(kind, name)
	if err != nil {
		return node{}, err
	}
	if rest == "bundle.json" {
		return g.stored(rest, item.Bundle)
	}
	return g.resolveDigest(rest, item.Index)
}

// resolveRotation finds the bundle by which the signing key with that ID named its successor.
func (g *Gateway) resolveRotation(id, rest string) (node, error) {
	if rest != "bundle.json" || share.CheckName(id) != nil {
		return node{}, fs.ErrNotExist
	}
	return g.resolvePackage(share.Rotations, id, rest)
}

func (g *Gateway) resolveScript(name, rest string) (node, error) {
	item, err := g.lookup(share.Scripts, name)
	if err != nil {
		return node{}, err
	}
	bundle, err := g.stored("bundle.json", item.Bundle)
	if err != nil {
		return node{}, err
	}
	// Each publication has a new bundle, so its time tells rclone what to copy again.
	files := fileView{g, item.Index, bundle.modified}
	index := node{name: "index.json", mode: 0o444, modified: bundle.modified, content: item.Index}
	first, below, _ := strings.Cut(rest, "/")
	switch {
	case rest == "":
		return fixedFolder(name, bundle.modified, bundle, files.folder("files", "."), index), nil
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
	x, err := g.parsedIndex(index)
	if err != nil {
		return node{}, err
	}
	if !x.digests[digest] {
		return node{}, fs.ErrNotExist
	}
	return g.stored(digits, storage.Ref{Digest: digest})
}

// stored returns the node for content as it is on disk. The client verifies it.
func (g *Gateway) stored(name string, ref storage.Ref) (node, error) {
	info, err := os.Lstat(g.Share.Blobs().Path(ref.Digest))
	if err != nil {
		return node{}, err
	}
	ref.Size = info.Size()
	return node{name: name, mode: 0o444, modified: info.ModTime(), content: ref}, nil
}
