package gateway

import (
	"errors"
	"io/fs"

	"playpen/storage/share"
)

// resolvePackage finds bundle.json or sha256/HEX of a wheel set or a container.
func (g *Gateway) resolvePackage(kind share.Kind, text, rest string) (node, error) {
	name, err := share.ParseName(text)
	if err != nil || !name.IsPinned() { // A machine learns a pin from a job that needs it.
		return node{}, fs.ErrNotExist
	}
	item, err := g.Share.Lookup(kind, name)
	switch {
	case errors.Is(err, share.ErrNotFound):
		return node{}, fs.ErrNotExist
	case err != nil:
		return node{}, err
	case rest == "bundle.json":
		return g.stored(rest, item.Bundle)
	}
	return g.resolveDigest(rest, item.Index)
}
