package gateway

import (
	"errors"
	"io/fs"
	"path"
	"strings"
)

// maxLinks is how many links one path may lead through.
const maxLinks = 8

// stat finds a path in the peer's view, and follows every link in it.
func (p *peer) stat(name string) (node, error) {
	n, err := p.lstat(name)
	if err == nil && n.target != "" {
		_, n, err = p.walk(name)
	}
	return n, err
}

// lstat is like stat, except that a link at the end of the path is returned itself.
func (p *peer) lstat(name string) (node, error) {
	// Try the path as it is first. Most have no link on the way, and some have parents that a walk could not find.
	n, err := p.resolve(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return n, err
	}
	parent, _, err := p.walk(path.Dir(name))
	if err != nil {
		return node{}, err
	}
	return p.resolve(path.Join(parent, path.Base(name)))
}

// walk resolves name a part at a time, as a kernel does, and also returns its path without links.
// A link leads to a place in the peer's view or to nothing, and never to a file of the host.
func (p *peer) walk(name string) (resolved string, n node, err error) {
	resolved = "/"
	parts := strings.Split(name, "/")
	for links := 0; len(parts) > 0; {
		next := path.Join(resolved, parts[0])
		parts = parts[1:]
		n, err = p.resolve(next)
		switch {
		case err != nil:
			return "", node{}, err
		case n.target == "":
			resolved = next
			continue
		case links == maxLinks:
			return "", node{}, fs.ErrNotExist
		}
		links++
		if path.IsAbs(n.target) {
			resolved = "/"
		}
		parts = append(strings.Split(n.target, "/"), parts...)
	}
	return resolved, n, nil
}
