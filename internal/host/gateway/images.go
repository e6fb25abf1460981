package gateway

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"

	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Sticks is the part of the host that rescue sticks talk to.
type Sticks interface {
	Serve(machine string, stream io.ReadWriteCloser)
}

// control returns who is at the other end of the peer's control channel.
func (p *peer) control() Sticks {
	if p.Rescue {
		return p.gateway.Sticks
	}
	return p.gateway.Runs
}

// resolveImage finds a path below /images:
//
//	NAME[@sha256:HEX]/{bundle.json, index.json, sha256/HEX}
//
// An image may hold its machine's key, so for all others it does not exist.
func (p *peer) resolveImage(text, rest string) (node, error) {
	if text == "" {
		return folder("images", epoch, p.listImages), nil
	}
	g := p.gateway
	name, err := share.ParseName(text)
	if err != nil {
		return node{}, fs.ErrNotExist
	}
	item, image, err := g.lookupImage(name)
	if err != nil || !strings.EqualFold(image.For, p.Name) {
		if err != nil && !errors.Is(err, share.ErrNotFound) {
			g.Logf("cannot serve the image %s: %v", name, err)
		}
		return node{}, fs.ErrNotExist
	}
	bundle, err := g.stored("bundle.json", item.Bundle)
	if err != nil {
		return node{}, err
	}
	index := node{name: "index.json", mode: 0o444, modified: bundle.modified, content: image.Index}
	switch rest {
	case "":
		return folder(text, bundle.modified, func() ([]node, error) { return []node{bundle, index}, nil }), nil
	case bundle.name:
		return bundle, nil
	case index.name:
		return index, nil
	}
	return g.resolveChunk(rest, image.Index)
}

func (p *peer) listImages() ([]node, error) {
	names, err := p.gateway.Share.Names(share.Images)
	var nodes []node
	for _, name := range names {
		if n, err := p.resolveImage(name, ""); err == nil {
			nodes = append(nodes, n)
		}
	}
	return nodes, err
}

// lookupImage goes by the signed statement, which alone says whom an image is for.
func (g *Gateway) lookupImage(name share.Name) (share.Item, provisioning.Image, error) {
	item, err := g.Share.Lookup(share.Images, name)
	if err != nil {
		return item, provisioning.Image{}, err
	}
	image, err := g.images.get(item.Bundle, 256, func() (provisioning.Image, error) {
		bundle, err := storage.ReadAll(context.Background(), g.Share.Blobs(), item.Bundle, signing.MaxBundleSize)
		if err != nil {
			return provisioning.Image{}, err
		}
		v, err := signing.Verify[provisioning.Image](bundle, g.Trusted)
		return v.Predicate(), err
	})
	return item, image, err
}

// resolveChunk finds sha256/HEX if that is the index or a chunk that it names.
func (g *Gateway) resolveChunk(rest string, index storage.Ref) (node, error) {
	digits, ok := strings.CutPrefix(rest, "sha256/")
	digest, err := storage.ParseDigest(digits)
	if !ok || err != nil {
		return node{}, fs.ErrNotExist
	}
	if digest != index.Digest {
		x, err := g.chunks.get(index, 8, func() (*provisioning.Index, error) {
			return provisioning.ReadIndex(context.Background(), g.Share.Blobs(), index)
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

// A memo keeps what was worked out from content, since every open of a chunk needs it.
type memo[T any] struct {
	mu     sync.Mutex
	values map[storage.Ref]T
}

func (m *memo[T]) get(ref storage.Ref, most int, derive func() (T, error)) (T, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if v, ok := m.values[ref]; ok {
		return v, nil
	}
	v, err := derive()
	if err == nil {
		if m.values == nil || len(m.values) >= most {
			m.values = map[storage.Ref]T{}
		}
		m.values[ref] = v
	}
	return v, err
}
