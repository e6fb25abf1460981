package tree

import (
	"fmt"
	"testing"

	"playpen/storage"
)

func TestOnlyEqualFilesAreCopies(t *testing.T) {
	program, empty := file("program"), Entry{Path: "empty", Kind: File, Content: storage.RefOf(nil)}
	program.Kind = Executable
	entries := []Entry{program, empty, {Path: "d", Kind: Folder}, {Path: "e", Kind: Folder}}
	for n := range maxLinks + 2 {
		entries = append(entries, file(fmt.Sprintf("f/%04d", n)))
	}
	x, err := New(entries)
	if err != nil {
		t.Fatal(err)
	}
	distinct, copies := x.Distinct()
	if len(distinct.Entries()) != 6 || distinct.Size() != 3 || len(copies) != maxLinks {
		t.Fatalf("%v and %d copies", distinct.Entries(), len(copies))
	}
	if copies[0] != (Copy{"f/0001", "f/0000"}) || copies[maxLinks-1] != (Copy{"f/1001", "f/1000"}) {
		t.Errorf("the copies go from %v to %v", copies[0], copies[maxLinks-1])
	}
}
