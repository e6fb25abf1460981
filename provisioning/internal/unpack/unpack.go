// Package unpack gives the raw bytes of a disk, whatever form it comes in.
package unpack

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"playpen/provisioning/internal/disk"
)

// A Source is a disk's raw content. It is safe for concurrent use.
type Source struct {
	Content
	Size int64
	// SectorSize is 0 unless the source is a device.
	SectorSize int64
}

// Content is the part of a disk.Disk that a capture uses.
type Content interface {
	io.ReaderAt
	io.Closer
	NextData(off int64) int64
}

// Options say how to unpack what cannot be read in place.
type Options struct {
	Stdin   io.Reader
	TempDir string
	// Limit is the most that a stream may hold.
	Limit int64
	// Progress gets the bytes taken from the input, and its size if that is known.
	Progress func(done, total int64)
}

const sniffSize = 512

// Open opens a device, a file, a pipe or "-". The format of all but a device is
// told from the content.
func Open(ctx context.Context, path string, o Options) (Source, error) {
	if path == "-" {
		return o.stream(ctx, "standard input", o.Stdin, 0)
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		f, err := os.Open(path)
		if err != nil {
			return Source{}, err
		}
		defer f.Close()
		return o.stream(ctx, path, f, 0)
	}
	d, err := disk.Open(path, false)
	if err != nil {
		return Source{}, err
	}
	if d.SectorSize != 0 {
		return Source{Content: d, Size: d.Size, SectorSize: d.SectorSize}, nil
	}
	if decompressor(sniff(d)) == nil {
		return uncompressed(path, d)
	}
	defer d.Close()
	return o.stream(ctx, path, io.NewSectionReader(d, 0, d.Size), d.Size)
}

// sniff leaves errors to the reads that follow.
func sniff(r io.ReaderAt) []byte {
	start := make([]byte, sniffSize)
	_, _ = r.ReadAt(start, 0)
	return start
}

func (o Options) stream(ctx context.Context, name string, r io.Reader, size int64) (Source, error) {
	in := bufio.NewReaderSize(&counter{r: r, total: size, report: o.Progress}, 256<<10)
	start, _ := in.Peek(sniffSize)
	var raw io.Reader = in
	var d *disk.Disk
	var err error
	if open := decompressor(start); open != nil {
		raw, err = open(in)
	}
	if err == nil {
		d, err = spool(ctx, raw, o.TempDir, o.Limit)
	}
	if err != nil {
		return Source{}, fmt.Errorf("cannot unpack %s: %w; check that it is whole, and that there is room for it", name, err)
	}
	return uncompressed(name, d)
}

func decompressor(start []byte) func(io.Reader) (io.Reader, error) {
	switch {
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		return func(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		return func(r io.Reader) (io.Reader, error) { return xz.ReaderConfig{DictCap: 64 << 20}.NewReader(r) }
	// pzstd starts with a skippable frame.
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")), bytes.HasPrefix(start, []byte("\x50\x2a\x4d\x18")):
		return func(r io.Reader) (io.Reader, error) {
			// With no concurrency it starts no goroutine, and needs no Close.
			return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		}
	}
	return nil
}

// foreign lists formats that would otherwise pass for raw, and never boot.
var foreign = []struct {
	at          int
	magic, name string
}{
	{0, "KDMV", "VMDK"}, {0, "# Disk DescriptorFile", "VMDK"}, {0, "vhdxfile", "VHDX"}, {0, "conectix", "VHD"},
	{64, "\x7f\x10\xda\xbe", "VDI"}, {0, "PK\x03\x04", "zip"}, {4, "1AY&SY", "bzip2"}, {257, "ustar", "tar"},
	{0, "7z\xbc\xaf\x27\x1c", "7z"}, {0, "\x04\x22\x4d\x18", "LZ4"},
}

// uncompressed takes over d, which holds a raw or a qcow2 image.
func uncompressed(name string, d *disk.Disk) (s Source, err error) {
	start := sniff(d)
	s = Source{Content: d, Size: d.Size}
	for _, f := range foreign {
		if bytes.HasPrefix(start[f.at:], []byte(f.magic)) {
			err = fmt.Errorf("%s is in %s format; extract the disk, or make it raw with `qemu-img convert`", name, f.name)
		}
	}
	if decompressor(start) != nil {
		err = fmt.Errorf("%s is compressed twice; undo one layer first", name)
	}
	if bytes.HasPrefix(start, []byte("QFI\xfb")) {
		if s, err = openQcow2(d, start); err != nil {
			err = fmt.Errorf("cannot read the qcow2 image %s: %w; make it raw with `qemu-img convert`", name, err)
		}
	}
	if err != nil {
		d.Close()
	}
	return s, err
}
