//go:build linux

package e2e

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/pkg/sftp"
)

func TestLinksInTheShareEndAndStayInIt(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.write("links/main.sh", "echo hello\n")
	// Read as text this stays in the folder, but each ".." undoes no "here".
	climb := strings.Repeat("here/", 6) + strings.Repeat("../", 6)
	for link, target := range map[string]string{"here": ".", "loop": "loop", "top": climb, "out": climb + "etc/passwd"} {
		check(t, os.Symlink(target, r.path("links/"+link)))
	}
	r.playpen("publish", "links").exits(0)
	client := must(sftp.NewClient(must(r.login("x", r.reader("reader")))(t)))(t)
	const files = "/scripts/links/files/"

	for name, want := range map[string]string{"here/here/main.sh": files + "main.sh", "top": "/"} {
		if got := must(client.RealPath(files + name))(t); got != want {
			t.Errorf("%s leads to %s, want %s", name, got, want)
		}
	}
	for _, name := range []string{"loop", "loop/x", "out", "top/etc/passwd", "main.sh/x"} {
		if _, err := client.Open(files + name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("opening %s: %v", name, err)
		}
	}
	if target := must(client.ReadLink("scripts/links/files/here/loop"))(t); target != "loop" {
		t.Errorf("the link reads %q", target)
	}
}
