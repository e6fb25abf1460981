package gateway

import (
	"context"
	"sync"

	"playpen/storage"
	"playpen/storage/tree"
)

// A cache keeps what was parsed from content in the share, since every open of a file or a chunk needs that.
type cache[T any] struct {
	// capacity is the total cost at which it is emptied. That bounds the memory, and what is in use is soon back.
	capacity int

	mu     sync.Mutex
	values map[storage.Ref]T
	cost   int
}

func (c *cache[T]) get(ref storage.Ref, parse func() (value T, cost int, _ error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, ok := c.values[ref]; ok {
		return value, nil
	}
	value, cost, err := parse()
	if err != nil {
		return value, err
	}
	if c.values == nil || c.cost >= c.capacity {
		c.values, c.cost = map[storage.Ref]T{}, 0
	}
	c.values[ref] = value
	c.cost += cost
	return value, nil
}

// A fileIndex is a tree.Index with what is needed to find content in it quickly.
type fileIndex struct {
	*tree.Index
	digests map[storage.Digest]bool
	// ends is the offset at which each entry ends, if all of them are laid end to end.
	ends []int64
}

func (g *Gateway) parsedIndex(ref storage.Ref) (*fileIndex, error) {
	return g.indexes.get(ref, func() (*fileIndex, int, error) {
		index, err := tree.Read(context.Background(), g.Share.Blobs(), ref)
		if err != nil {
			return nil, 0, err
		}
		x := &fileIndex{Index: index, digests: map[storage.Digest]bool{}}
		var end int64
		for _, e := range index.Entries() {
			end += e.Content.Size
			x.ends = append(x.ends, end)
			x.digests[e.Content.Digest] = e.IsFile()
		}
		return x, len(x.ends) + 1, nil
	})
}
