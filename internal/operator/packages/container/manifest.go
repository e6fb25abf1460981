package container

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"playpen/storage"
)

const (
	// maxDocumentSize caps each manifest and configuration, as they are read into memory.
	maxDocumentSize = 4 << 20
	// maxDocuments caps how many are read, as indexes may nest and repeat each other.
	maxDocuments = 1000
)

// An image is one that an archive lists.
type image struct {
	id     storage.Digest
	config config
	tags   []string
	// layers are the names of its layers in the archive, the lowest first.
	layers []string
}

// A config has only the fields that are used, so that an oddity in another refuses no image.
type config struct {
	OS, Architecture, Variant string
	Config                    struct{ Env []string }
	RootFS                    struct {
		DiffIDs []string `json:"diff_ids"`
	}
}

// A manifest is an OCI or Docker manifest, which has a Config, or an index of Manifests.
type manifest struct {
	Manifests []descriptor
	Config    descriptor
	Layers    []descriptor
}

type descriptor struct {
	MediaType   string
	Digest      string
	Annotations map[string]string
}

// A catalog collects the images of an archive, each once however many tags it has.
type catalog struct {
	archive   archive
	images    []*image
	documents int
}

// listImages reads all of an archive's lists, since Docker writes its own beside an OCI index.
func listImages(a archive) ([]*image, error) {
	c := &catalog{archive: a}
	hasIndex, hasManifest := c.has("index.json"), c.has("manifest.json")
	var err error
	switch {
	case hasManifest && c.has("version"): // This is Podman's docker-dir, or skopeo's dir.
		err = c.addManifest("manifest.json", nil)
	case hasManifest:
		err = c.addDockerList()
	case !hasIndex:
		return nil, errors.New("it has no manifest, like what `docker export` writes for `docker import`")
	}
	if err == nil && hasIndex {
		err = c.addManifest("index.json", nil)
	}
	// Docker may list the manifest and configuration of a platform whose layers it has not pulled.
	if usable := filter(c.images, c.isUsable); len(usable) > 0 {
		return usable, err
	}
	return c.images, err
}

func (c *catalog) isUsable(i *image) bool {
	isMissing := func(layer string) bool { return !c.has(layer) }
	return i.config.OS == "linux" && !slices.ContainsFunc(i.layers, isMissing)
}

func (c *catalog) addDockerList() error {
	var list []struct {
		Config           string
		RepoTags, Layers []string
	}
	if _, err := c.decode("manifest.json", &list); err != nil {
		return err
	}
	for _, item := range list {
		if err := c.addImage(item.Config, item.Layers, item.RepoTags); err != nil {
			return err
		}
	}
	return nil
}

// addManifest adds the image that a manifest describes, or all those of an index.
func (c *catalog) addManifest(name string, tags []string) error {
	var m manifest
	if _, err := c.decode(name, &m); err != nil {
		return err
	}
	for _, child := range m.Manifests {
		// Docker lists every platform of an image, but saves only those that it has pulled.
		if !c.has(c.blob(child)) {
			continue
		}
		if err := c.addManifest(c.blob(child), slices.Concat(tags, child.tags())); err != nil {
			return err
		}
	}
	// The configuration of another kind of artifact need not be JSON.
	isArtifact := m.Config.MediaType != "" && !strings.HasSuffix(m.Config.MediaType, "+json")
	if m.Config.Digest == "" || isArtifact || !c.has(c.blob(m.Config)) {
		return nil
	}
	var layers []string
	for _, layer := range m.Layers {
		layers = append(layers, c.blob(layer))
	}
	return c.addImage(c.blob(m.Config), layers, tags)
}

func (d descriptor) tags() []string {
	for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
		if tag := d.Annotations[key]; tag != "" {
			return []string{tag}
		}
	}
	return nil
}

func (c *catalog) addImage(configName string, layers, tags []string) error {
	found := &image{layers: layers, tags: tags}
	var err error
	if found.id, err = c.decode(configName, &found.config); err != nil {
		return err
	}
	for _, known := range c.images {
		if known.id == found.id {
			known.tags = append(known.tags, tags...)
			return nil
		}
	}
	c.images = append(c.images, found)
	return nil
}

// blob returns where the archive has what d describes, or where it should.
func (c *catalog) blob(d descriptor) string {
	algorithm, hex, _ := strings.Cut(d.Digest, ":")
	for _, flat := range []string{hex, hex + ".manifest.json"} {
		if c.has(flat) {
			return flat
		}
	}
	return path.Join("blobs", algorithm, hex)
}

func (c *catalog) has(name string) bool {
	r, _, err := c.archive.open(name)
	if err == nil {
		r.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

// decode reads a JSON document and returns its digest. One that is named after a digest must match it.
func (c *catalog) decode(name string, v any) (digest storage.Digest, _ error) {
	c.documents++
	if c.documents > maxDocuments {
		return digest, fmt.Errorf("it has more than the limit of %d manifests and configurations", maxDocuments)
	}
	r, _, err := openPart(c.archive, name)
	if err != nil {
		return digest, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxDocumentSize))
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return digest, fmt.Errorf("its %.200q: %w", name, err)
	}
	digest = storage.RefOf(data).Digest
	named, err := storage.ParseDigest(strings.TrimSuffix(path.Base(name), ".json"))
	if err == nil && named != digest {
		return digest, fmt.Errorf("its %.200q does not match its digest, so the file is damaged", name)
	}
	return digest, nil
}

func openPart(a archive, name string) (io.ReadCloser, int64, error) {
	r, size, err := a.open(name)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("it lacks %.200q", name)
	}
	return r, size, err
}
