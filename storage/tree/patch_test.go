package tree

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"playpen/storage"
)

func encoded(t *testing.T, files map[string]string) []byte {
	var entries []Entry
	for path, content := range files {
		entries = append(entries, Entry{Path: path, Kind: File, Content: storage.RefOf([]byte(content))})
	}
	x, err := New(entries)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := x.Encode()
	return data
}

func TestAPatchMakesTheNextIndexAndNamesItsNewContent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	name := func() string { return fmt.Sprintf(`é},{"%d`, random.IntN(600)) }
	files := map[string]string{}
	for range 500 {
		files[name()] = "old"
	}
	for round := range 100 {
		base := encoded(t, files)
		var added []storage.Ref
		for i := range random.IntN(5) {
			delete(files, name())
			content := fmt.Sprint(round, "-", i)
			files[fmt.Sprint(name(), content)], added = content, append(added, storage.RefOf([]byte(content)))
		}
		next := encoded(t, files)
		patch := NewPatch(base, next, 4096)
		if patch == nil {
			t.Fatalf("round %d: a few changes took more than 4 KiB", round)
		}
		if got, err := patch.Apply(base, int64(len(next))); err != nil || !bytes.Equal(got, next) {
			t.Fatalf("round %d: the patch makes another index (%v)", round, err)
		}
		for _, ref := range added {
			if !slices.Contains(patch.Content(), ref) {
				t.Fatalf("round %d: the patch does not name %v", round, ref)
			}
		}
	}
	if NewPatch(encoded(t, nil), encoded(t, files), 4096) != nil {
		t.Error("a patch went past its limit")
	}
}

func TestAPatchStaysWithinItsBaseAndItsLimit(t *testing.T) {
	for _, steps := range [][]Step{
		{{From: -1, Length: 1}}, {{From: 1, Length: -1}}, {{From: 2, Length: 3}}, {{From: 5}},
		{{Length: 4}, {Length: 4}, {Length: 4}}, {{Text: "more than ten bytes"}},
	} {
		if got, err := (&Patch{Steps: steps}).Apply([]byte("base"), 10); err == nil {
			t.Errorf("%v made %q", steps, got)
		}
	}
}
