package storage

import (
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestDraftHasNoNameThatAKillCouldLeave(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	for n, content := range []string{"new", "replaced"} {
		draft, err := NewDraft(path, 0o600, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		before, _ := os.ReadDir(filepath.Dir(path))
		draft.Replace = true
		err = Commit(draft)
		after, _ := os.ReadDir(filepath.Dir(path))
		if got, _ := os.ReadFile(path); err != nil || string(got) != content || len(before) != n || len(after) != 1 {
			t.Errorf("%v; the folder held %v, and then %v with %q", err, before, after, got)
		}
	}
}
