package gateway

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// errTakesJobs refuses the images to a key that a job could copy.
var errTakesJobs = errors.New("a runner's key may not read images")

// resolveImage finds a path below /images:
//
//	NAME[@sha256:HEX]/{bundle.json, index.json, sha256/HEX}
//
// An image may hold its machine's key, so it exists only for that machine's rescue systems.
func (p *peer) resolveImage(name, rest string) (node, error) {
	if name == "" {
		return p.gateway.folderOf(share.Images, p.resolveImage), nil
	}
	g := p.gateway
	item, err := g.lookup(share.Images, name)
	if errors.Is(err, fs.ErrNotExist) {
		return node{}, err
	}
	var image signedImage
	var owner string
	if err == nil {
		image, err = g.verifyImage(item.Bundle)
	}
	if err == nil {
		owner, err = g.Ledger.OwnerOf(image.Pin(), image.Predicate().For)
	}
	if err != nil {
		g.Logf("cannot serve the image %s: %v", name, err)
	}
	if err != nil || !strings.EqualFold(owner, p.Name) {
		return node{}, fs.ErrNotExist
	}
	bundle, err := g.stored("bundle.json", item.Bundle)
	if err != nil {
		return node{}, err
	}
	index := node{name: "index.json", mode: 0o444, modified: bundle.modified, content: image.Predicate().Index}
	switch rest {
	case "":
		return fixedFolder(name, bundle.modified, bundle, index), nil
	case bundle.name:
		return bundle, nil
	case index.name:
		return index, nil
	}
	return g.resolveChunk(rest, index.content)
}

type signedImage = signing.Verified[provisioning.Image]

// verifyImage returns the signed statement, since nothing else in the share can be trusted to say which image it is.
func (g *Gateway) verifyImage(ref storage.Ref) (signedImage, error) {
	return g.images.get(ref, func() (signedImage, int, error) {
		bundle, err := storage.ReadAll(context.Background(), g.Share.Blobs(), ref, signing.MaxBundleSize)
		if err != nil {
			return signedImage{}, 0, err
		}
		v, err := signing.Verify[provisioning.Image](bundle, g.Trusted)
		return v, 1, err
	})
}

// resolveChunk finds sha256/HEX if that is the index or a chunk that it names.
func (g *Gateway) resolveChunk(rest string, index storage.Ref) (node, error) {
	digits, ok := strings.CutPrefix(rest, "sha256/")
	digest, err := storage.ParseDigest(digits)
	if !ok || err != nil {
		return node{}, fs.ErrNotExist
	}
	if digest != index.Digest {
		x, err := g.chunks.get(index, func() (*provisioning.Index, int, error) {
			x, err := provisioning.ReadIndex(context.Background(), g.Share.Blobs(), index)
			return x, 1, err
		})
		if err != nil {
			return node{}, err
		}
		if _, ok := x.Chunk(digest); !ok {
			return node{}, fs.ErrNotExist
		}
	}
	return g.stored(digits, storage.Ref{Digest: digest})
}
