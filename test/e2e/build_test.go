//go:build linux && amd64

package e2e

import (
	"path/filepath"
	"testing"
)

func TestARefusedBuildLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	refused := func(want string, args ...string) {
		t.Helper()
		cmd := r.command("playpen-reimage", args...)
		cmd.Env = append(cmd.Env, "PATH=") // Should a guard fail, no build starts.
		start(t, cmd).fails().says(want)
	}
	refused("no address that another machine can reach", "build", "--for", "laptop", "clean")
	r.playpen("init", "--address", "host.invalid", "--listen", "127.0.0.1").exits(0)
	refused("--wifi needs --for", "build", "--wifi", "Home", "clean")
	refused("holds no Wi-Fi password", "build", "--for", "laptop", "--wifi", "Home", "clean")
	refused("does not say where it goes", "build", "--file", "notes.txt", "clean")
	refused("is kept for", "build", "--for", "local", "clean")
	refused("sudo apt install", "build", "--for", "laptop", "clean")
	refused("needs --for", "rescue", "stick.img")
	refused("exists; name a new file", "rescue", "--for", "laptop", r.write("precious", "data"))
	refused("check the path", "rescue", "--for", "laptop", "missing/stick.img")
	left := must(filepath.Glob(filepath.Join(string(r.home), "build-*")))(t)
	if len(left) > 0 || r.stateOf("laptop") != "" {
		t.Errorf("a refused build left %q, or enrolled its machine", left)
	}
}
