package container

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/storage"
	"playpen/storage/tree"
)

// tarOf takes members written as "folder/", "file=content", "link->target" or "hard=>file".
func tarOf(members ...string) string {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, member := range members {
		name, content, isFile := strings.Cut(member, "=")
		h := tar.Header{Name: name, Typeflag: tar.TypeDir}
		if name, target, ok := strings.Cut(name, "->"); ok {
			h = tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}
		} else if target, ok := strings.CutPrefix(content, ">"); ok {
			h.Typeflag, h.Linkname, content = tar.TypeLink, target, ""
		} else if isFile {
			h.Typeflag, h.Size = tar.TypeReg, int64(len(content))
		}
		_ = w.WriteHeader(&h)
		_, _ = w.Write([]byte(content))
	}
	w.Close()
	return buf.String()
}

func gzipped(s string) string {
	var buf bytes.Buffer
	w := gzip.NewWriter(&buf)
	_, _ = w.Write([]byte(s))
	w.Close()
	return buf.String()
}

// saved returns a Docker archive of layers, each a list of members with spaces between them.
func saved(layers ...string) string {
	var members, names, digests []string
	for i, layer := range layers {
		layer = tarOf(strings.Fields(layer)...)
		names, digests = append(names, fmt.Sprintf(`"%d.tar"`, i)),
			append(digests, fmt.Sprintf(`"sha256:%s"`, storage.RefOf([]byte(layer)).Digest))
		if i%2 == 1 {
			layer = gzipped(layer)
		}
		members = append(members, fmt.Sprintf("%d.tar=%s", i, layer))
	}
	return tarOf(append(members,
		`c.json={"os":"linux","architecture":"amd64","config":{"Env":["A=b=c"]},"rootfs":{"diff_ids":[`+
			strings.Join(digests, ",")+`]}}`,
		`manifest.json=[{"Config":"c.json","Layers":[`+strings.Join(names, ",")+`]}]`)...)
}

func imported(t *testing.T, archive string) (string, error) { return chosen(t, archive, Choice{}) }

// chosen returns the files of the image that choice picks, written as for tarOf.
func chosen(t *testing.T, archive string, choice Choice) (string, error) {
	file, blobs := filepath.Join(t.TempDir(), "image.tar"), storage.Blobs(t.TempDir())
	if err := os.WriteFile(file, []byte(archive), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	image, entries, err := Import(t.Context(), f, choice, blobs)
	if left, _ := os.ReadDir(string(blobs)); err != nil && len(left) > 0 || err == nil && image.Env["A"] != "b=c" {
		t.Errorf("left %v, with the variables %v", left, image.Env)
	}
	var got []string
	for _, e := range entries {
		content, _ := storage.ReadAll(t.Context(), blobs, e.Content, 100)
		got = append(got, e.Path+
			map[tree.Kind]string{tree.Folder: "/", tree.Link: "->" + e.Target, tree.File: "=" + string(content)}[e.Kind])
	}
	slices.Sort(got)
	return strings.Join(got, " "), err
}

func TestLayersAddUp(t *testing.T) {
	for layers, want := range map[string]string{
		"./a=1 /b=2 e/ | a=3":                     "a=3 b=2 e/",
		"a=1 d/x=2 k=3 | .wh.a= .wh.d=":           "k=3",
		"d/x=1 | .wh.d= | d/y=2":                  "d/y=2",
		"d/x=1 d/s/x=1 | d/s/y=2 d/.wh..wh..opq=": "d/s/y=2",
		"a=1 | a=2 .wh.a=":                        "a=2",
		"d/x=1 f=2 | d=3 f/ f/y=4":                "d=3 f/y=4",
		"a=1 h=>a | a=2":                          "a=2 h=1",
		"usr/lib/ lib->usr/lib | lib/x=1":         "lib->usr/lib usr/lib/x=1",
		"up->../../.. abs->/etc | up/x=1 abs/y=2": "abs->/etc etc/y=2 up->../../.. x=1",
		"t=1 l->t | l=2":                          "l=2 t=1",
		"d/x=1 k=2 | d/.wh...= d/.wh..= d/.wh.=":  "d/x=1 k=2",
	} {
		archive := saved(strings.Split(layers, "|")...)
		for _, archive := range []string{archive, gzipped(archive)} {
			if got, err := imported(t, archive); got != want || err != nil {
				t.Errorf("%s gives %q, %v", layers, got, err)
			}
		}
	}
}

func TestBadImagesAreRefused(t *testing.T) {
	good := saved("a=content")
	for archive, want := range map[string]string{
		saved("../x=1"):                                "leads out",
		saved("a/../../x=1"):                           "leads out",
		saved("h=>../outside"):                         "leads out",
		saved("h=>/etc/passwd"):                        "no file of the image",
		saved("a->b b->a a/x=1"):                       "loop of links",
		strings.Replace(good, "content", "CONTENT", 1): "does not match its digest",
		strings.Replace(good, `"linux"`, `"plan9"`, 1): "not for Linux",
		good[:1500]:                                    "not a whole tar",
		"FROM debian":                                  "not a whole tar",
		tarOf("bin/sh=x"):                              "docker export",
		tarOf("manifest.json=[]"):                      "no whole image",
		"":                                             "it is empty",
		tarOf(`manifest.json=[{"Config":"../../outside"}]`): "lacks",
	} {
		if got, err := imported(t, archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %q, %v", want, got, err)
		}
	}
}
