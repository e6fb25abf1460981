package gateway

import (
	"errors"
	"io/fs"

	"playpen/storage/share"
)

// resolveRotation finds the bundle by which the signing key with that ID named its successor.
func (g *Gateway) resolveRotation(id, rest string) (node, error) {
	if rest != "bundle.json" || share.CheckName(id) != nil {
		return node{}, fs.ErrNotExist
	}
	item, err := g.Share.Lookup(share.Rotations, share.Name{Base: id})
	if errors.Is(err, share.ErrNotFound) {
		return node{}, fs.ErrNotExist
	} else if err != nil {
		return node{}, err
	}
	return g.stored(rest, item.Bundle)
}
