package unixsocket

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSocketAtALongPathIsItsOwnersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("x", 2*maxAddress), "socket")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	for range 2 { // The second listener replaces the socket that the first left.
		l, err := Listen(path)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := Dial(path)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		l.Close()
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("the socket is %v, %v", info, err)
		}
	}
}
