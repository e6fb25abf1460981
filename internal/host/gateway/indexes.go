package gateway

import (
	"context"
	"sync"

	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// An indexCache keeps parsed indexes, since every open of a file consults one.
type indexCache struct {
	mu      sync.Mutex
	indexes map[storage.Ref]*parsedIndex
	entries int
}

type parsedIndex struct {
	*tree.Index
	digests map[storage.Digest]bool
	// ends is where each entry ends, with all of them end to end.
	ends []int64
}

func (c *indexCache) get(s share.Share, ref storage.Ref) (*parsedIndex, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if x, ok := c.indexes[ref]; ok {
		return x, nil
	}
	index, err := tree.Read(context.Background(), s.Blobs(), ref)
	if err != nil {
		return nil, err
	}
	x := &parsedIndex{Index: index, digests: map[storage.Digest]bool{}}
	var end int64
	for _, e := range index.Entries() {
		end += e.Content.Size
		x.ends = append(x.ends, end)
		x.digests[e.Content.Digest] = e.IsFile()
	}
	// Starting afresh bounds the memory, and those in use are soon back.
	if c.indexes == nil || c.entries > tree.MaxFiles*3/2 {
		c.indexes, c.entries = map[storage.Ref]*parsedIndex{}, 0
	}
	c.indexes[ref] = x
	c.entries += len(index.Entries()) + 1
	return x, nil
}
