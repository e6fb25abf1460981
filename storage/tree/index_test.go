package tree

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"playpen/storage"
)

func file(path string) Entry {
	return Entry{Path: path, Kind: File, Content: storage.RefOf([]byte("x"))}
}

func TestIndexRefusesWhatCouldLeaveItsFolder(t *testing.T) {
	huge := file("a")
	huge.Content.Size = MaxBytes
	for name, entries := range map[string][]Entry{
		"up": {file("../a")}, "absolute": {file("/a")}, "dot": {file("a/./b")}, "top": {file(".")}, "empty": {file("")},
		"nul": {file("a\x00")}, "not text": {file("\xff")}, "twice": {file("a"), file("a")},
		"long": {file(strings.Repeat("a", 1025))}, "deep": {file(strings.Repeat("a/", 64) + "a")},
		"below a link": {{Path: "a", Kind: Link, Target: "/etc"}, file("a-b"), file("a/b/c")},
		"below a file": {file("a"), file("a/b")},
		"a device":     {{Path: "a", Kind: "device"}}, "a link to nothing": {{Path: "a", Kind: Link}},
		"negative": {{Path: "a", Kind: File, Content: storage.Ref{Size: -1}}}, "too large": {huge, file("b")},
		"too many": make([]Entry, MaxFiles+1),
	} {
		if _, err := New(entries); err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

// The encoding is part of every pin, so it must not drift.
func TestStoredForm(t *testing.T) {
	const want = `{"version":1,"entries":[{"path":"a","kind":"folder"},` +
		`{"path":"a.b","kind":"link","target":"a"},` +
		`{"path":"a/é","kind":"file",` +
		`"content":{"sha256":"2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db02258717921a4881","size":1}}]}`
	x, err := New([]Entry{file("a/é"), {Path: "a.b", Kind: Link, Target: "a"}, {Path: "a", Kind: Folder}})
	if err != nil {
		t.Fatal(err)
	}
	got, _ := x.Encode()
	if string(got) != want {
		t.Errorf("got %s", got)
	}
	x, err = Read(t.Context(), storage.Stream(bytes.NewReader(got)), storage.RefOf(got))
	if err != nil || fmt.Sprint(x.Below("a")) != fmt.Sprint([]Entry{file("a/é")}) {
		t.Errorf("read back: %v, %v", x, err)
	}
}
