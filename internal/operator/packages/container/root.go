package container

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"playpen/storage"
	"playpen/storage/tree"
)

const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
	// maxNodes bounds what all layers together may make, whether or not it stays.
	maxNodes = 10 * tree.MaxFiles
)

// A node is a file, link or folder. Its Entry has no Path.
type node struct {
	tree.Entry
	children map[string]*node
	// layer is the last layer that wrote this node or one below it.
	layer int
}

// A root is the file system that the layers so far add up to. It is the Source of its files.
type root struct {
	top          *node
	layer, nodes int

	spool   *os.File
	spooled int64
	offsets map[storage.Ref]int64
}

func newRoot(spool *os.File) *root {
	r := &root{spool: spool, offsets: map[storage.Ref]int64{}}
	r.top = r.newNode(tree.Entry{Kind: tree.Folder})
	return r
}

func (r *root) newNode(e tree.Entry) *node {
	r.nodes++
	n := &node{Entry: e, layer: r.layer}
	if e.Kind == tree.Folder {
		n.children = map[string]*node{}
	}
	return n
}

// apply lays one more layer on top.
func (r *root) apply(ctx context.Context, layer io.Reader) error {
	r.layer++
	for members := tar.NewReader(layer); ctx.Err() == nil; {
		h, err := members.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := r.add(h, members); err != nil {
			return fmt.Errorf("%.200q: %w", h.Name, err)
		}
	}
	return ctx.Err()
}

// inside returns a member's path in the image, and refuses one that leads out of it.
func inside(name string) (string, error) {
	name = memberName(name)
	if name == "." {
		return name, nil
	} else if name == ".." || strings.HasPrefix(name, "../") {
		return "", errors.New("it leads out of the image")
	}
	return name, tree.CheckPath(name)
}

func (r *root) add(h *tar.Header, content io.Reader) error {
	name, err := inside(h.Name)
	if err != nil || name == "." || h.Typeflag == tar.TypeXGlobalHeader {
		return err
	} else if r.nodes > maxNodes {
		return fmt.Errorf("the layers are far past the limit of %d files", tree.MaxFiles)
	}
	parent, err := r.folder(path.Dir(name))
	if err != nil {
		return err
	}
	base := path.Base(name)
	var e tree.Entry
	hidden, isWhiteout := strings.CutPrefix(base, whiteout)
	switch {
	case base == opaque:
		for child := range parent.children {
			r.hide(parent, child)
		}
		return nil
	case isWhiteout:
		r.hide(parent, hidden)
		return nil
	case h.Typeflag == tar.TypeDir:
		if old := parent.children[base]; old != nil && old.Kind == tree.Folder {
			old.layer = r.layer
			return nil
		}
		e.Kind = tree.Folder
	case h.Typeflag == tar.TypeSymlink:
		e = tree.Entry{Kind: tree.Link, Target: h.Linkname}
	case h.Typeflag == tar.TypeLink:
		e, err = r.linked(h.Linkname)
	case h.Typeflag == tar.TypeReg || h.Typeflag == tar.TypeGNUSparse:
		e, err = r.keep(h, content)
	default: // A device or a pipe, which no job could use.
		delete(parent.children, base)
		return nil
	}
	parent.children[base] = r.newNode(e)
	return err
}

// hide removes what lower layers put at a name, and keeps what this one did.
func (r *root) hide(parent *node, name string) {
	if n := parent.children[name]; n == nil || n.layer != r.layer {
		delete(parent.children, name)
	} else {
		for child := range n.children {
			r.hide(n, child)
		}
	}
}

// folder returns the folder at a path, and makes what is missing. Links are followed as
// a job would, for whom nothing lies above the root.
func (r *root) folder(name string) (*node, error) {
	trail, parts := []*node{r.top}, strings.Split(name, "/")
	for links := 0; len(parts) > 0; {
		here, part := trail[len(trail)-1], parts[0]
		parts = parts[1:]
		n := here.children[part]
		switch {
		case part == "" || part == ".":
		case part == "..":
			trail = trail[:max(1, len(trail)-1)]
		case links > 40 || len(trail) > tree.MaxDepth:
			return nil, errors.New("it lies behind a loop of links, or too deep")
		case n != nil && n.Kind == tree.Link:
			links++
			if path.IsAbs(n.Target) {
				trail = trail[:1]
			}
			parts = slices.Concat(strings.Split(n.Target, "/"), parts)
		default:
			if n == nil || n.Kind != tree.Folder {
				n = r.newNode(tree.Entry{Kind: tree.Folder})
			}
			n.layer, here.children[part] = r.layer, n
			trail = append(trail, n)
		}
	}
	return trail[len(trail)-1], nil
}

// linked returns a copy of what a hard link names.
func (r *root) linked(name string) (tree.Entry, error) {
	name, err := inside(name)
	if err != nil {
		return tree.Entry{}, err
	}
	parent, err := r.folder(path.Dir(name))
	if err != nil {
		return tree.Entry{}, err
	}
	if n := parent.children[path.Base(name)]; n != nil && n.Kind != tree.Folder {
		return n.Entry, nil
	}
	return tree.Entry{}, fmt.Errorf("it is a hard link to %.200q, which is no file of the image", name)
}

// keep spools a file. Of its mode, only whether it can be executed is kept.
func (r *root) keep(h *tar.Header, content io.Reader) (tree.Entry, error) {
	if h.Size > tree.MaxBytes || r.spooled+h.Size > maxSpool {
		return tree.Entry{}, fmt.Errorf("the layers are past the limit of %d GiB", tree.MaxBytes>>30)
	}
	ref, err := storage.Measure(io.TeeReader(content, io.NewOffsetWriter(r.spool, r.spooled)))
	r.offsets[ref] = r.spooled
	r.spooled += ref.Size
	if h.Mode&0o111 != 0 {
		return tree.Entry{Kind: tree.Executable, Content: ref}, err
	}
	return tree.Entry{Kind: tree.File, Content: ref}, err
}

// CopyTo implements storage.Source.
func (r *root) CopyTo(ctx context.Context, w io.Writer, ref storage.Ref) error {
	return storage.Stream(io.NewSectionReader(r.spool, r.offsets[ref], ref.Size)).CopyTo(ctx, w, ref)
}

func (r *root) entries() (entries []tree.Entry) {
	var visit func(string, *node)
	visit = func(at string, n *node) {
		n.Path = at
		if len(n.children) == 0 && n != r.top {
			entries = append(entries, n.Entry)
		}
		for name, child := range n.children {
			visit(path.Join(at, name), child)
		}
	}
	visit("", r.top)
	return entries
}
