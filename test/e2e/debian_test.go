//go:build linux && integration

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"playpen/internal/cli/home"
)

// buildLimit allows for installing Debian on a busy machine.
const buildLimit = 15 * time.Minute

// debianCache is the folder through which all builds of a test run share their
// packages. $PLAYPEN_TEST_CACHE keeps them from one run to the next.
var debianCache = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("PLAYPEN_TEST_CACHE"); dir != "" {
		return dir, nil
	}
	return sharedDir()
})

var sharedDirs sync.Mutex

func sharedDir() (string, error) {
	dir, err := os.MkdirTemp("", "playpen-shared-")
	sharedDirs.Lock()
	defer sharedDirs.Unlock()
	cleanups = append(cleanups, func() { _ = os.RemoveAll(dir) })
	return dir, err
}

// debian starts `playpen-reimage build` or `rescue`, with the shared cache and this
// machine's way to the archive.
func (r *rig) debian(stdin *os.File, args ...string) *process {
	r.t.Helper()
	cmd := r.command("playpen-reimage", append(args, "--cache", must(debianCache())(r.t))...)
	for _, name := range []string{"http_proxy", "https_proxy", "no_proxy"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	if stdin != nil {
		cmd.Stdin = stdin
	}
	p := start(r.t, cmd)
	p.waitLimit = buildLimit
	return p
}

var keyless struct {
	sync.Once
	disk string
}

// keylessDisk returns a raw 4 GiB disk that `playpen-reimage build` made for no machine.
// It is built once for all tests, so none may change it.
func keylessDisk(t *testing.T) string {
	t.Helper()
	keyless.Do(func() {
		dir := must(sharedDir())(t)
		r := &rig{t: t, dir: dir, home: home.Host(filepath.Join(dir, "host"))}
		r.debian(nil, "build", "--size", "4GiB", "keyless").exits(0)
		r.start("playpen-reimage", "restore", "keyless", "keyless.img").exits(0)
		keyless.disk = r.path("keyless.img")
	})
	if keyless.disk == "" {
		t.Fatal("the keyless image could not be built; see the first test that asked for it")
	}
	return keyless.disk
}

var rescueCache sync.Once

// fillRescueCache installs the packages of a rescue system once, so that no later build needs the archive.
func fillRescueCache(t *testing.T) {
	t.Helper()
	rescueCache.Do(func() {
		r := newRig(t)
		r.playpen("init", "--address", hostInGuest).exits(0)
		r.debian(nil, "rescue", "--for", "laptop", "stick.img").exits(0)
	})
}

// inImage returns what debugfs answers of the root file system of a built disk.
func inImage(t *testing.T, disk, request string) string {
	t.Helper()
	return string(must(exec.Command("debugfs", "-R", request, disk+"?offset=18874368").Output())(t))
}

// keylessImage puts the keyless disk in the rig's share, as the image name.
func (r *rig) keylessImage(name string) {
	r.t.Helper()
	r.start("playpen-reimage", "capture", name, keylessDisk(r.t)).exits(0)
}
