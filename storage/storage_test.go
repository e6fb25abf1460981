package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCopyChecksSizeAndDigest(t *testing.T) {
	ref := RefOf([]byte("hello"))
	for served, says := range map[string]string{
		"hello": "<nil>", "hellp": "does not match", "hell": "shorter", "hello!": "longer", "": "shorter",
	} {
		var got bytes.Buffer
		err := Copy(t.Context(), &got, Stream(strings.NewReader(served)), ref)
		if !strings.Contains(fmt.Sprint(err), says) || errors.As(err, new(*CorruptError)) != (served != "hello") ||
			got.Len() > 5 {
			t.Errorf("serving %q wrote %q: %v", served, &got, err)
		}
	}
}

func TestCopyIsNotFooledByASourceThatDropsErrors(t *testing.T) {
	careless := SourceFunc(func(_ context.Context, w io.Writer, _ Ref) error {
		_, _ = w.Write([]byte("hello"))
		_, _ = w.Write([]byte("more"))
		return nil
	})
	if _, err := ReadAll(t.Context(), careless, RefOf([]byte("hello")), 5); !errors.As(err, new(*CorruptError)) {
		t.Errorf("got %v", err)
	}
	for _, size := range []int64{-1, 6} {
		if _, err := ReadAll(t.Context(), nil, Ref{Size: size}, 5); err == nil {
			t.Errorf("a size of %d was read", size)
		}
	}
}

func TestOnlyOneOfManyCreatesWins(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	var wg sync.WaitGroup
	var wins, winner atomic.Int32
	for i := range int32(8) {
		wg.Go(func() {
			if err := CreateFile(path, []byte{byte(i)}, 0o600); err == nil {
				wins.Add(1)
				winner.Store(i)
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	data, _ := os.ReadFile(path)
	if left, _ := os.ReadDir(filepath.Dir(path)); wins.Load() != 1 || int32(data[0]) != winner.Load() || len(left) != 1 {
		t.Errorf("%d won, the file holds %v, and the folder %v", wins.Load(), data, left)
	}
}

func TestBatchStoresOnlyCheckedContentAndRepairs(t *testing.T) {
	blobs := Blobs(filepath.Join(t.TempDir(), "new", "blobs"))
	batch, err := blobs.Begin()
	check(t, err)
	var refs []Ref
	for i := range 100 { // Enough for the sync of the whole file system.
		ref, err := batch.AddBytes(t.Context(), fmt.Append(nil, i))
		check(t, err)
		refs = append(refs, ref)
	}
	if _, err := blobs.Open(refs[0]); !errors.As(err, new(*MissingError)) {
		t.Errorf("before the commit: %v", err)
	}
	check(t, batch.Commit())
	check(t, os.WriteFile(blobs.Path(refs[7].Digest), []byte("8"), 0o600))
	_, err = batch.AddBytes(t.Context(), []byte("7"))
	check(t, errors.Join(err, batch.Commit()))
	for _, ref := range refs {
		check(t, Copy(t.Context(), io.Discard, blobs, ref))
	}
	if batch.Add(t.Context(), Stream(strings.NewReader("lie")), RefOf([]byte("yes"))) == nil {
		t.Error("other bytes were added")
	}
	batch.Discard()
	if left, _ := os.ReadDir(string(blobs)); len(left) != 100 {
		t.Errorf("the folder holds %d files", len(left))
	}
}

func TestOpenRegularNeitherFollowsNorWaits(t *testing.T) {
	dir := t.TempDir()
	check(t, errors.Join(os.WriteFile(dir+"/file", nil, 0o600), os.Symlink("file", dir+"/link"),
		syscall.Mkfifo(dir+"/fifo", 0o600)))
	for name, opens := range map[string]bool{"file": true, "link": false, "fifo": false, ".": false} {
		if _, err := MeasureFile(dir + "/" + name); (err == nil) != opens {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSplitChecksPiecesAndParts(t *testing.T) {
	content := map[Ref]string{RefOf([]byte("abc")): "abc", RefOf([]byte("de")): "de", RefOf([]byte("fg")): "de"}
	src := SourceFunc(func(_ context.Context, w io.Writer, ref Ref) error {
		_, err := io.WriteString(w, content[ref])
		return err
	})
	split := func(second string, parts ...string) error {
		return Split(t.Context(), Checked(src), []Ref{RefOf([]byte("abc")), RefOf([]byte(second))}, len(parts),
			func(i int, from Source) error {
				return Copy(t.Context(), io.Discard, from, RefOf([]byte(parts[i])))
			})
	}
	check(t, split("de", "a", "", "bcd", "e"))
	for name, err := range map[string]error{
		"too few parts": split("de", "abcd"), "too many": split("de", "abcde", "f"), "another part": split("de", "abcdx"),
		"a corrupt last piece": split("fg", "abcde"),
	} {
		if err == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestSplitChecksTheSizeOfEachPiece(t *testing.T) {
	src := SourceFunc(func(_ context.Context, w io.Writer, _ Ref) error {
		_, err := io.WriteString(w, "ab")
		return err
	})
	digest := RefOf([]byte("ab")).Digest
	for _, sizes := range [][2]int64{{1, 3}, {3, 1}} {
		err := Split(t.Context(), src, []Ref{{digest, sizes[0]}, {digest, sizes[1]}}, 1, func(_ int, from Source) error {
			return Copy(t.Context(), io.Discard, from, RefOf([]byte("abab")))
		})
		if !IsDamage(err) {
			t.Errorf("pieces of 2 bytes passed for %v: %v", sizes, err)
		}
	}
}

func TestDecodeVersioned(t *testing.T) {
	var v struct{ Version int }
	for doc, says := range map[string]string{
		`{"version":1}`: "<nil>", `{"version":2,"new":1}`: "upgrade", `{}`: "version is 0",
		`{"version":1,"new":1}`: "unknown field", `{"version":1}{}`: "after top-level",
	} {
		if err := DecodeVersioned([]byte(doc), 1, &v); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%s: %v", doc, err)
		}
	}
}
