package gateway

import (
	"github.com/pkg/sftp"

	"playpen/storage/share"
)

const (
	blockSize     = 4096
	maxNameLength = 255
	// These are the flags of statvfs@openssh.com.
	flagReadOnly = 1
	flagNoSetuid = 2
)

// StatVFS answers df. It describes a read-only file system that the published scripts fill,
// and so tells nothing of the host's disk, or of what the peer may not list.
func (h handlers) StatVFS(r *sftp.Request) (*sftp.StatVFS, error) {
	if _, err := h.stat(r.Filepath); err != nil {
		return nil, h.redact(err)
	}
	h.quota.listing.Lock()
	defer h.quota.listing.Unlock()
	size, files, err := h.gateway.measureScripts()
	if err != nil {
		return nil, h.redact(err)
	}
	// The top folder counts as one block and one file, since clients divide by both totals.
	return &sftp.StatVFS{
		Bsize:   blockSize,
		Frsize:  blockSize,
		Blocks:  1 + (size+blockSize-1)/blockSize,
		Files:   1 + files,
		Flag:    flagReadOnly | flagNoSetuid,
		Namemax: maxNameLength,
	}, nil
}

// measureScripts adds up the present version of each script. It skips one that is damaged or has just been withdrawn.
func (g *Gateway) measureScripts() (size, files uint64, _ error) {
	names, err := g.Share.Names(share.Scripts)
	if err != nil {
		return 0, 0, err
	}
	for _, name := range names {
		item, err := g.lookup(share.Scripts, name)
		if err != nil {
			continue
		}
		index, err := g.parsedIndex(item.Index)
		if err != nil {
			continue
		}
		size += uint64(index.Size())
		files += uint64(len(index.Entries()))
	}
	return size, files, nil
}
