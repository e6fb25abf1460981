package container

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"playpen/internal/protocol/text"
)

// A Choice picks one of the images in an archive. Its zero value is enough for an archive of one.
type Choice struct {
	// Image is a tag, or the start of an image's ID.
	Image string
	// Platform is such as linux/arm64. Where there are several, the default is this computer's architecture.
	Platform string
}

// A choiceError says that the archive is sound, but that the Choice does not come down to one image.
type choiceError struct{ error }

func (c Choice) pick(all []*image) (*image, error) {
	if len(all) == 0 {
		return nil, errors.New("it holds no whole image")
	}
	// Attestations and signatures are stored as images too, but for no system.
	images := filter(all, func(i *image) bool { return i.config.OS == "linux" })
	if len(images) == 0 {
		return nil, fmt.Errorf("it is for %.20q, and not for Linux", all[0].config.OS)
	}
	named := filter(images, func(i *image) bool { return c.Image == "" || i.isCalled(c.Image) })
	if len(named) == 0 {
		return nil, undecided(images, fmt.Sprintf("it has no image %.200q", c.Image))
	}
	if len(named) == 1 && c.Platform == "" {
		return named[0], nil
	}
	if c.Platform == "" && !areOneImage(named) {
		return nil, undecided(named, fmt.Sprintf("it holds %d images", len(named)))
	}
	c.Platform = cmp.Or(c.Platform, "linux/"+runtime.GOARCH)
	fitting := filter(named, func(i *image) bool { return i.isFor(c.Platform) })
	if len(fitting) == 0 {
		return nil, undecided(named, fmt.Sprintf("it has no image for %.40s", c.Platform))
	}
	if !areOneImage(fitting) {
		return nil, undecided(fitting, fmt.Sprintf("it holds %d images", len(fitting)))
	}
	// The lowest variant of an architecture runs on the most machines.
	byVariant := func(a, b *image) int { return strings.Compare(a.config.Variant, b.config.Variant) }
	return slices.MinFunc(fitting, byVariant), nil
}

func filter(images []*image, keep func(*image) bool) []*image {
	return slices.DeleteFunc(slices.Clone(images), func(i *image) bool { return !keep(i) })
}

// areOneImage reports whether images are the builds of one image for different platforms.
func areOneImage(images []*image) bool {
	seen := map[string]bool{}
	for _, i := range images {
		sharesTag := slices.ContainsFunc(i.tags, images[0].isCalled)
		untagged := len(i.tags) == 0 && len(images[0].tags) == 0
		if seen[i.platform()] || !sharesTag && !untagged {
			return false
		}
		seen[i.platform()] = true
	}
	return true
}

func undecided(images []*image, problem string) error {
	var choices []string
	for _, i := range images {
		name := fmt.Sprintf("%.12s", i.id)
		if len(i.tags) > 0 {
			name = i.tags[0]
		}
		choices = append(choices, name+" for "+i.platform())
	}
	list := text.Clip(strings.Join(choices, ", "), 1000)
	return choiceError{fmt.Errorf("%s; choose with --image or --platform from %s", problem, list)}
}

// isCalled accepts a name as Docker and Podman do, so that "sci" is docker.io/library/sci:latest.
func (i *image) isCalled(name string) bool {
	id := strings.TrimPrefix(name, "sha256:")
	if len(id) >= 12 && strings.HasPrefix(i.id.String(), id) {
		return true
	}
	return slices.ContainsFunc(i.tags, func(tag string) bool { return shortName(tag) == shortName(name) })
}

func shortName(name string) string {
	for _, implied := range []string{"localhost/", "docker.io/", "library/"} {
		name = strings.TrimPrefix(name, implied)
	}
	return strings.TrimSuffix(name, ":latest")
}

// goArch returns Go's name for an architecture, which some builders spell as the kernel does.
func goArch(arch string) string {
	return strings.NewReplacer("x86_64", "amd64", "x86-64", "amd64", "aarch64", "arm64").Replace(strings.ToLower(arch))
}

func (i *image) platform() string {
	return strings.TrimSuffix("linux/"+goArch(i.config.Architecture)+"/"+i.config.Variant, "/")
}

// isFor takes a platform such as arm64, linux/arm64 or linux/arm64/v8.
func (i *image) isFor(platform string) bool {
	arch, variant, _ := strings.Cut(strings.TrimPrefix(goArch(platform), "linux/"), "/")
	own := i.config.Variant
	if own == "" { // An image need not name the first variant of its architecture.
		own = map[string]string{"amd64": "v1", "arm64": "v8"}[arch]
	}
	return arch == goArch(i.config.Architecture) && (variant == "" || variant == own)
}
