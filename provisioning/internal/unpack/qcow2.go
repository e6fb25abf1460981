package unpack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"github.com/lima-vm/go-qcow2reader/image/qcow2"
	"github.com/lima-vm/go-qcow2reader/log"

	"playpen/provisioning/internal/disk"
)

// The library keeps these settings for the whole process.
var setUpQcow2 = sync.OnceFunc(func() {
	log.SetWarnFunc(nil)
	qcow2.SetDecompressor(qcow2.CompressionTypeZlib, func(r io.Reader) (io.ReadCloser, error) {
		return fullReader{flate.NewReader(r)}, nil
	})
	qcow2.SetDecompressor(qcow2.CompressionTypeZstd, func(r io.Reader) (io.ReadCloser, error) {
		z, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
		if err != nil {
			return nil, err
		}
		return fullReader{z.IOReadCloser()}, nil
	})
})

// fullReader never reads short, since the library asks for a cluster with one Read.
type fullReader struct{ io.ReadCloser }

func (f fullReader) Read(p []byte) (int, error) { return io.ReadFull(f.ReadCloser, p) }

// openQcow2 checks the header first, because the library would open whatever
// backing file it names and allocate whatever it asks for.
func openQcow2(d *disk.Disk, header []byte) (Source, error) {
	const corrupt, subclusters = 1 << 1, 1 << 4
	be := binary.BigEndian
	clusterBits, tables, snapshots := be.Uint32(header[20:]), be.Uint32(header[36:]), be.Uint32(header[60:])
	switch {
	case be.Uint64(header[8:]) != 0:
		return Source{}, errors.New("it depends on a backing file")
	case clusterBits > 21 || tables > 1<<20 || snapshots > 1024:
		return Source{}, errors.New("its header is damaged or beyond the limits")
	case be.Uint32(header[4:]) > 2 && be.Uint64(header[72:])&(corrupt|subclusters) != 0:
		return Source{}, errors.New("it is marked corrupt, or has subclusters")
	}
	setUpQcow2()
	img, err := qcow2.Open(d, nil)
	if err == nil {
		err = img.Readable()
	}
	if err != nil {
		return Source{}, err
	}
	return Source{Content: qcow2Content{img}, Size: img.Size()}, nil
}

type qcow2Content struct{ *qcow2.Qcow2 }

func (q qcow2Content) ReadAt(p []byte, off int64) (int, error) {
	n, err := q.Qcow2.ReadAt(p, off)
	if n < len(p) {
		return n, fmt.Errorf("the qcow2 image is damaged or cut short (%w)", err)
	}
	return n, nil
}

func (q qcow2Content) NextData(off int64) int64 {
	if e, err := q.Extent(off, min(q.Size()-off, 16<<20)); err == nil && e.Zero {
		return max(off, e.Start+e.Length)
	}
	return off
}
