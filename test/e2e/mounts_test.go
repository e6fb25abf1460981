//go:build linux && integration

package e2e

import (
	"os"
	"testing"
)

// withMounts runs a script in a mount namespace of its own, with our programs on its $PATH.
func (r *rig) withMounts(script string) *process {
	cmd := r.command("unshare", "--mount", "--propagation", "private", "sh", "-ec", script)
	cmd.Env = append(cmd.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return start(r.t, cmd)
}

func TestGCGoesThroughNoMountThatABuildLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.withMounts(`mkdir -p host/build-1/dev; mount -t tmpfs none host/build-1/dev; echo precious >host/build-1/dev/f
		playpen gc || cat host/build-1/dev/f`).exits(0).says("unmount it first").shows("precious")
}

func TestGCBringsAFullDiskBackAboveTheFloor(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init(`min_free = "4M"`)
	r.write("s.sh", honest)
	r.write("data", noise(1, 6<<20))
	r.withMounts(`cp -a host settings; mount -t tmpfs -o size=8M none host; cp -a settings/. host
		playpen runs; playpen publish --file data s.sh; playpen unpublish s.sh
		cat /dev/zero >host/share/blobs/.draft-full || true
		playpen run s.sh || playpen gc
		playpen run s.sh`).exits(125).says("0 B free, less than min_free (4.0 MiB)", "playpen-serve is not running").
		shows("freed")
}
