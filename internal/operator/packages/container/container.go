// Package container turns a saved Docker or Podman image into a file index. Layers are
// hostile, so they are put together in memory: no name in one ever reaches a file system here.
package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/storage"
	"playpen/storage/tree"
)

// maxSpool is the most that all layers together may unpack to.
const maxSpool = 2 * tree.MaxBytes

// Import durably stores the files of an image that is saved in f, which is a file, a pipe or a folder. It
// returns them, and the statement without its Files. It needs room for a second copy of them while it works.
func Import(ctx context.Context, f *os.File, choice Choice, blobs storage.Blobs) (job.Container, []tree.Entry, error) {
	var none job.Container
	batch, err := blobs.Begin()
	if err != nil {
		return none, nil, err
	}
	defer batch.Discard()
	var temps [2]*os.File
	for i := range temps {
		if temps[i], err = os.CreateTemp(string(blobs), ".draft-"); err != nil {
			return none, nil, err
		}
		defer temps[i].Close()
		_ = os.Remove(temps[i].Name())
	}
	root := newRoot(temps[0])
	c, err := read(ctx, f, temps[1], choice, root)
	var index *tree.Index
	if err == nil {
		index, err = tree.New(root.entries())
	}
	if errors.As(err, new(choiceError)) {
		return none, nil, fmt.Errorf("cannot use %s: %w", f.Name(), err)
	} else if err != nil {
		const advice = "write an image with `docker save -o FILE IMAGE` or `podman save -o FILE IMAGE`"
		return none, nil, fmt.Errorf("cannot use %s: %w; %s", f.Name(), err, advice)
	}
	distinct, _ := index.Distinct()
	m := meter.Start(ctx, "storing", distinct.Size())
	defer m.End()
	for _, e := range distinct.Entries() {
		if e.IsFile() {
			if err := m.Store(ctx, batch, root, e.Content); err != nil {
				return none, nil, err
			}
		}
	}
	return c, index.Entries(), batch.Commit()
}

// read lays the chosen image of f into root. It may use scratch for a copy of f.
func read(ctx context.Context, f, scratch *os.File, choice Choice, root *root) (none job.Container, _ error) {
	info, err := f.Stat()
	if err != nil {
		return none, err
	}
	var a archive
	if info.IsDir() {
		folder, err := os.OpenRoot(f.Name())
		if err != nil {
			return none, err
		}
		defer folder.Close()
		a = folderArchive{folder}
	} else if a, err = openTar(ctx, f, scratch); err != nil {
		return none, err
	}
	images, err := listImages(a)
	if err != nil {
		return none, err
	}
	chosen, err := choice.pick(images)
	if err != nil {
		return none, err
	}
	return chosen.statement(), flatten(ctx, a, chosen, root)
}

func (i *image) statement() job.Container {
	c := job.Container{Image: i.id, Arch: goArch(i.config.Architecture), Env: map[string]string{}}
	for _, pair := range i.config.Config.Env {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
			c.Env[name] = value
		}
	}
	return c
}

func flatten(ctx context.Context, a archive, image *image, root *root) error {
	digests := image.config.RootFS.DiffIDs
	if len(digests) != len(image.layers) {
		return errors.New("its manifest and its configuration list other layers")
	}
	for i, name := range image.layers {
		layer, size, err := openPart(a, name)
		if err == nil {
			m := meter.Start(ctx, fmt.Sprintf("layer %d of %d", i+1, len(digests)), size)
			err = applyChecked(ctx, root, m.Reader(layer), digests[i])
			m.End()
			layer.Close()
		}
		if err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return nil
}

func applyChecked(ctx context.Context, root *root, layer io.Reader, digest string) error {
	plain, _, err := decompress(layer)
	if err != nil {
		return err
	}
	defer plain.Close()
	hasher := storage.NewHasher()
	layer = io.TeeReader(io.LimitReader(plain, maxSpool), hasher)
	if err := root.apply(ctx, layer); err != nil {
		return err
	}
	if err := copyAll(ctx, io.Discard, layer); err != nil {
		return err
	}
	if "sha256:"+hasher.Ref().Digest.String() != digest {
		return errors.New("it does not match its digest, so the file is damaged")
	}
	return nil
}
