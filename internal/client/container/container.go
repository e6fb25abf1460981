// Package container turns a saved Docker or Podman image into a file index. Layers are
// hostile, so they are put together in memory: no name in one ever reaches a file system here.
package container

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"playpen/internal/job"
	"playpen/internal/meter"
	"playpen/storage"
	"playpen/storage/tree"
)

// maxSpool is the most that all layers together may unpack to.
const maxSpool = 2 * tree.MaxBytes

// Import durably stores the files of the image saved in file. It returns them, and the
// statement but for its Files. It needs room for a second copy of them while it works.
func Import(ctx context.Context, file string, blobs storage.Blobs) (c job.Container, entries []tree.Entry, _ error) {
	f, err := os.Open(file)
	if err != nil {
		return c, nil, fmt.Errorf("%w; name a file that `docker save -o FILE IMAGE` wrote", err)
	}
	defer f.Close()
	batch, err := blobs.Begin()
	if err != nil {
		return c, nil, err
	}
	defer batch.Discard()
	var temps [2]*os.File
	for i := range temps {
		if temps[i], err = os.CreateTemp(string(blobs), ".draft-"); err != nil {
			return c, nil, err
		}
		defer temps[i].Close()
		_ = os.Remove(temps[i].Name())
	}
	root := newRoot(temps[0])
	a, err := openArchive(f, temps[1])
	if err == nil {
		c, err = flatten(ctx, a, root)
	}
	var index *tree.Index
	if err == nil {
		entries = root.entries()
		index, err = tree.New(entries)
	}
	if err != nil {
		return c, nil, fmt.Errorf("cannot use %s: %w; write one image with `docker save -o FILE IMAGE` or `podman save -o FILE IMAGE`", file, err)
	}
	m := meter.Start(ctx, "storing", index.Size())
	defer m.End()
	for _, e := range entries {
		if e.IsFile() {
			if err := m.Store(ctx, batch, root, e.Content); err != nil {
				return c, nil, err
			}
		}
	}
	return c, entries, batch.Commit()
}

func flatten(ctx context.Context, a *archive, root *root) (c job.Container, _ error) {
	name, layers, err := a.image()
	if err != nil {
		return c, err
	}
	var config v1.ConfigFile
	raw, err := a.decode(name, &config)
	switch {
	case err != nil:
		return c, err
	case config.OS != "linux":
		return c, fmt.Errorf("it is for %.20q, and not for Linux", config.OS)
	case len(config.RootFS.DiffIDs) != len(layers):
		return c, errors.New("its manifest and its configuration list other layers")
	}
	c = job.Container{Image: storage.RefOf(raw).Digest, Arch: config.Architecture, Env: map[string]string{}}
	for _, pair := range config.Config.Env {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
			c.Env[name] = value
		}
	}
	for i, name := range layers {
		layer, err := a.open(name)
		if err == nil {
			m := meter.Start(ctx, fmt.Sprintf("layer %d of %d", i+1, len(layers)), layer.Size())
			err = applyChecked(ctx, root, m.Reader(layer), config.RootFS.DiffIDs[i])
			m.End()
		}
		if err != nil {
			return c, fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return c, nil
}

func applyChecked(ctx context.Context, root *root, layer io.Reader, want v1.Hash) (err error) {
	buffered := bufio.NewReaderSize(layer, 256<<10)
	layer = buffered
	switch magic, _ := buffered.Peek(4); {
	case strings.HasPrefix(string(magic), "\x1f\x8b"):
		if layer, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	case string(magic) == "\x28\xb5\x2f\xfd":
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return err
		}
		defer decoder.Close()
		layer = decoder
	}
	hasher := storage.NewHasher()
	layer = io.TeeReader(io.LimitReader(layer, maxSpool), hasher)
	if err := root.apply(ctx, layer); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, layer); err != nil {
		return err
	}
	if hasher.Ref().Digest.String() != want.Hex {
		return errors.New("it does not match its digest, so the file is damaged")
	}
	return nil
}
