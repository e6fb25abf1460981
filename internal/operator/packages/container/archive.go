package container

import (
	"archive/tar"
	"bufio"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"playpen/storage/tree"
)

// An archive holds the files of saved images. It is a tar file or a folder.
type archive interface {
	// open returns a file and its size. The error for one that is not there matches fs.ErrNotExist.
	open(name string) (io.ReadCloser, int64, error)
}

type folderArchive struct{ root *os.Root }

func (a folderArchive) open(name string) (io.ReadCloser, int64, error) {
	info, err := a.root.Stat(name)
	if err != nil {
		return nil, 0, err
	}
	if !info.Mode().IsRegular() {
		return nil, 0, fs.ErrNotExist
	}
	f, err := a.root.Open(name)
	return f, info.Size(), err
}

type tarArchive struct {
	members map[string]*io.SectionReader
	// links are how Docker and Podman store a layer that they have stored already.
	links map[string]string
}

func (a tarArchive) open(name string) (io.ReadCloser, int64, error) {
	name = memberName(name)
	if target, isLink := a.links[name]; isLink {
		name = target
	}
	member := a.members[name]
	if member == nil {
		return nil, 0, fs.ErrNotExist
	}
	return io.NopCloser(io.NewSectionReader(member, 0, member.Size())), member.Size(), nil
}

// memberName gives one spelling to "a", "./a" and "/a".
func memberName(name string) string { return path.Clean(strings.TrimLeft(name, "/")) }

// openTar lists the members of f. If f is compressed or a pipe, it is first copied to scratch.
func openTar(ctx context.Context, f, scratch *os.File) (archive, error) {
	_, seekErr := f.Seek(0, io.SeekStart)
	plain, compressed, err := decompress(f)
	if err != nil {
		return nil, err
	}
	defer plain.Close()
	if compressed || seekErr != nil {
		if err := copyAll(ctx, scratch, io.LimitReader(plain, maxSpool)); err != nil {
			return nil, err
		}
		f = scratch
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	a := tarArchive{members: map[string]*io.SectionReader{}, links: map[string]string{}}
	members := tar.NewReader(f)
	for count := range tree.MaxFiles {
		h, err := members.Next()
		switch {
		case errors.Is(err, io.EOF) && count == 0:
			return nil, errors.New("it is empty")
		case errors.Is(err, io.EOF):
			return a, nil
		case err != nil:
			return nil, fmt.Errorf("it is not a whole tar archive (%w)", err)
		}
		at, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		name := memberName(h.Name)
		switch h.Typeflag {
		case tar.TypeSymlink:
			a.links[name] = path.Join(path.Dir(name), h.Linkname)
		case tar.TypeLink:
			a.links[name] = memberName(h.Linkname)
		case tar.TypeReg:
			a.members[name] = io.NewSectionReader(f, at, h.Size)
		}
	}
	return nil, errors.New("it has too many members to be a saved image")
}

// copyAll is io.Copy that stops when ctx ends.
func copyAll(ctx context.Context, w io.Writer, r io.Reader) error {
	for ctx.Err() == nil {
		n, err := io.Copy(w, io.LimitReader(r, 1<<20))
		if n == 0 || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// decompress reads each of the compressions that `docker load` does, and passes on anything else as it is.
func decompress(r io.Reader) (plain io.ReadCloser, compressed bool, err error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	head, _ := buffered.Peek(10)
	has := func(offset int, magic string) bool {
		return len(head) > offset && strings.HasPrefix(string(head[offset:]), magic)
	}
	switch {
	case has(0, "\x1f\x8b"):
		plain, err = gzip.NewReader(buffered)
		return plain, true, err
	case has(0, "BZh") && has(4, "1AY&SY"):
		return io.NopCloser(bzip2.NewReader(buffered)), true, nil
	case has(0, "\xfd7zXZ\x00"):
		decoder, err := xz.NewReader(buffered)
		return io.NopCloser(decoder), true, err
	case has(0, "\x28\xb5\x2f\xfd"), has(1, "\x2a\x4d\x18"): // The second is a skippable frame, as pzstd starts with.
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(512<<20))
		if err != nil {
			return nil, true, err
		}
		return decoder.IOReadCloser(), true, nil
	}
	return io.NopCloser(buffered), false, nil
}
