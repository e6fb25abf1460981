package container

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"playpen/storage/tree"
)

// maxDocument caps an archive's manifests and configuration, which are read into memory.
const maxDocument = 4 << 20

// An archive is what `docker save` or `podman save` wrote, in either format.
type archive struct {
	members map[string]*io.SectionReader
	// links are how Docker stores a layer that it has stored already.
	links map[string]string
}

// openArchive lists the members of f. If f is compressed or a pipe, it is first copied to spare.
func openArchive(f, spare *os.File) (*archive, error) {
	buffered := bufio.NewReader(f)
	var from io.Reader = buffered
	magic, _ := buffered.Peek(2)
	_, err := f.Seek(0, io.SeekCurrent)
	if compressed := bytes.Equal(magic, []byte{0x1f, 0x8b}); compressed || err != nil {
		if compressed {
			if from, err = gzip.NewReader(buffered); err != nil {
				return nil, err
			}
		}
		if _, err := io.Copy(spare, io.LimitReader(from, maxSpool)); err != nil {
			return nil, err
		}
		f = spare
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	a := &archive{members: map[string]*io.SectionReader{}, links: map[string]string{}}
	for r, n := tar.NewReader(f), 0; n < tree.MaxFiles; n++ {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return a, nil
		} else if err != nil {
			return nil, fmt.Errorf("it is not a whole tar archive (%w)", err)
		}
		at, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		if name := path.Clean(h.Name); h.Typeflag == tar.TypeSymlink {
			a.links[name] = path.Join(path.Dir(name), h.Linkname)
		} else {
			a.members[name] = io.NewSectionReader(f, at, h.Size)
		}
	}
	return nil, errors.New("it has too many members to be a saved image")
}

func (a *archive) open(name string) (*io.SectionReader, error) {
	if name = path.Clean(name); a.links[name] != "" {
		name = a.links[name]
	}
	if a.members[name] == nil {
		return nil, fmt.Errorf("it lacks %.200q", name)
	}
	return io.NewSectionReader(a.members[name], 0, a.members[name].Size()), nil
}

func (a *archive) decode(name string, v any) ([]byte, error) {
	r, err := a.open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(r, maxDocument))
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return nil, fmt.Errorf("its %.200q: %w", name, err)
	}
	return data, nil
}

// image returns the names of the one image's configuration and layers.
func (a *archive) image() (config string, layers []string, _ error) {
	const several = "it holds %d images, and not one"
	if a.members["manifest.json"] != nil {
		var images []struct {
			Config string
			Layers []string
		}
		if _, err := a.decode("manifest.json", &images); err != nil {
			return "", nil, err
		} else if len(images) != 1 {
			return "", nil, fmt.Errorf(several, len(images))
		}
		return images[0].Config, images[0].Layers, nil
	}
	if a.members["index.json"] == nil {
		return "", nil, errors.New("it has no manifest, like what `docker export` writes")
	}
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	var index v1.IndexManifest
	if _, err := a.decode("index.json", &index); err != nil {
		return "", nil, err
	} else if len(index.Manifests) != 1 {
		return "", nil, fmt.Errorf(several, len(index.Manifests))
	} else if !index.Manifests[0].MediaType.IsImage() {
		return "", nil, errors.New("it holds a list of images for several platforms, and not one")
	}
	var manifest v1.Manifest
	_, err := a.decode(blob(index.Manifests[0]), &manifest)
	for _, layer := range manifest.Layers {
		layers = append(layers, blob(layer))
	}
	return blob(manifest.Config), layers, err
}
