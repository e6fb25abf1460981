package gateway

import (
	"io"
	"sort"

	"github.com/pkg/sftp"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// A joinedFiles is all the files of an index end to end, so that one read can bring many small ones.
type joinedFiles struct {
	gateway *Gateway
	// index is looked up at each read, or an open handle would keep it in memory.
	index storage.Ref
}

func (g *Gateway) resolveJoined(index storage.Ref) (node, error) {
	x, err := g.parsedIndex(index)
	if err != nil {
		return node{}, err
	}
	content := storage.Ref{Size: x.Size()}
	return node{name: wire.Joined, mode: 0o444, modified: epoch, content: content, joined: &joinedFiles{g, index}}, nil
}

// ReadAt stops short after wire.MaxJoined entries, so that no one read is much work.
func (j *joinedFiles) ReadAt(p []byte, offset int64) (n int, _ error) {
	x, err := j.gateway.parsedIndex(j.index)
	if err != nil || offset < 0 {
		return 0, sftp.ErrSSHFxFailure
	}
	first := sort.Search(len(x.ends), func(i int) bool { return x.ends[i] > offset })
	if first == len(x.ends) {
		return 0, io.EOF
	}
	for i := first; i < min(first+wire.MaxJoined, len(x.ends)) && n < len(p); i++ {
		ref := x.Entries()[i].Content
		if ref.Size == 0 {
			continue
		}
		left := x.ends[i] - offset - int64(n)
		f, err := j.gateway.Share.Blobs().Open(ref)
		if err != nil {
			return 0, sftp.ErrSSHFxFailure
		}
		read, err := f.ReadAt(p[n:n+int(min(left, int64(len(p)-n)))], ref.Size-left)
		f.Close()
		if err != nil {
			return 0, sftp.ErrSSHFxFailure
		}
		n += read
	}
	return n, nil
}
