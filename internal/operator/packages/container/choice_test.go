package container

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"playpen/storage"
)

// A layout is an OCI layout under construction. Its methods return descriptors.
type layout struct{ members []string }

func (l *layout) blob(content string) string {
	digest := storage.RefOf([]byte(content)).Digest
	l.members = append(l.members, fmt.Sprintf("./blobs/sha256/%s=%s", digest, content))
	return fmt.Sprintf(`{"digest":"sha256:%s"}`, digest)
}

// image adds one for a platform such as linux/arm64/v8, with one file, "is", that holds label.
func (l *layout) image(platform, label string) string {
	parts, layer := strings.Split(platform+"/", "/"), tarOf("is="+label)
	config := fmt.Sprintf(`{"os":%q,"architecture":%q,"variant":%q,"created":"","config":{"Env":["A=b=c"]},`+
		`"rootfs":{"diff_ids":["sha256:%s"]}}`, parts[0], parts[1], parts[2], storage.RefOf([]byte(layer)).Digest)
	return l.blob(fmt.Sprintf(`{"config":%s,"layers":[%s]}`, l.blob(config), l.blob(gzipped(layer))))
}

func indexOf(descriptors ...string) string {
	return `{"manifests":[` + strings.Join(descriptors, ",") + `]}`
}

func tagged(descriptor, tag string) string {
	return fmt.Sprintf(`{"annotations":{"org.opencontainers.image.ref.name":%q},%s`, tag, descriptor[1:])
}

func (l *layout) archive(descriptors ...string) string {
	return tarOf(append(l.members, "./index.json="+indexOf(descriptors...))...)
}

func TestOneImageIsChosen(t *testing.T) {
	var l layout
	here := "linux/" + runtime.GOARCH
	native, foreign := l.image(here, "native"), l.image("linux/riscv64", "foreign")
	tuned, other := l.image(here+"/v9", "tuned"), l.image(here, "other")
	attestation, signature := l.image("unknown/unknown", ""), l.image("/", "")
	const notPulled = `{"digest":"sha256:0123"}`
	layerless := l.image(here, "not pulled")
	l.members = slices.Delete(l.members, len(l.members)-2, len(l.members)-1)
	artifact := l.blob(`{"config":{"mediaType":"text/plain",` + l.blob("words")[1:] + "}")
	platforms := l.blob(indexOf(foreign, tuned, native, attestation, l.image("windows/amd64", "")))
	twoImages := l.archive(tagged(platforms, "docker.io/library/sci:latest"), tagged(other, "localhost/web:2"))

	for name, c := range map[string]struct {
		archive string
		choice  Choice
		want    string
	}{
		"with an attestation":      {l.archive(l.blob(indexOf(foreign, attestation))), Choice{}, "is=foreign"},
		"with a signature":         {l.archive(signature, artifact, native), Choice{}, "is=native"},
		"under two tags":           {l.archive(tagged(native, "a"), tagged(native, "b")), Choice{}, "is=native"},
		"the one that was pulled":  {l.archive(l.blob(indexOf(notPulled, layerless, foreign))), Choice{}, "is=foreign"},
		"this architecture":        {l.archive(tagged(platforms, "sci")), Choice{}, "is=native"},
		"another architecture":     {l.archive(platforms), Choice{Platform: "linux/riscv64"}, "is=foreign"},
		"a variant":                {l.archive(platforms), Choice{Platform: here + "/v9"}, "is=tuned"},
		"by Docker's short name":   {twoImages, Choice{Image: "sci"}, "is=native"},
		"by Podman's short name":   {twoImages, Choice{Image: "web:2"}, "is=other"},
		"two images":               {twoImages, Choice{}, "localhost/web:2 for " + here},
		"two without tags":         {l.archive(native, other), Choice{}, "it holds 2 images; choose with --image"},
		"two for two platforms":    {l.archive(tagged(native, "a"), tagged(foreign, "b")), Choice{}, "it holds 2 images"},
		"a tag that is not there":  {twoImages, Choice{Image: "web"}, `no image "web"`},
		"a platform that it lacks": {l.archive(native), Choice{Platform: "s390x"}, "no image for s390x"},
		"a damaged configuration":  {strings.ReplaceAll(l.archive(native), "A=b=c", "A=b=d"), Choice{}, "damaged"},
	} {
		got, err := chosen(t, c.archive, c.choice)
		if got != c.want && !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestRepeatingIndexesAreNotFollowedForEver(t *testing.T) {
	var l layout
	top := l.image("linux/amd64", "")
	for range 60 {
		top = l.blob(indexOf(top, top))
	}
	if _, err := imported(t, l.archive(top)); !strings.Contains(fmt.Sprint(err), "more than the limit") {
		t.Error(err)
	}
}
