//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/moby/sys/mountinfo"
)

func TestFolderWithMountsBelowItIsShownInParts(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"mounted", "plain", "waiting"} {
		check(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	check(t, os.Symlink("plain", filepath.Join(dir, "link")))
	mounts := []*mountinfo.Info{
		{Mountpoint: dir + "/waiting", FSType: "autofs"},
		{Mountpoint: dir + "/mounted", FSType: "autofs"},
		{Mountpoint: dir + "/mounted", FSType: "nfs"},
	}
	r := root{links: map[string]string{}}
	check(t, r.show(dir, "/opt", mounts))
	want := []overlay{{dir + "/mounted", "/opt/mounted"}, {dir + "/plain", "/opt/plain"}}
	if !slices.Equal(r.overlays, want) || r.links["/opt/link"] != "plain" {
		t.Errorf("the overlays are %v, and the links %v", r.overlays, r.links)
	}
}
