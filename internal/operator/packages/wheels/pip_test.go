//go:build linux && integration

package wheels

import (
	"archive/zip"
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/storage"
)

var platform = job.Platform{Python: "3.11.2", Arch: "x86_64", Libc: "glibc-2.36"}

func write(t *testing.T, path, content string) string {
	t.Helper()
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func wheel(name, metadata string, members ...string) string {
	return wheelOf(name, "1.0", metadata, members...)
}

func wheelOf(name, version, metadata string, members ...string) string {
	var buf bytes.Buffer
	z := zip.NewWriter(&buf)
	for file, content := range map[string]string{
		"METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n" +
			metadata, "WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
	} {
		w, _ := z.Create(name + "-" + version + ".dist-info/" + file)
		fmt.Fprint(w, content)
	}
	for _, member := range members {
		_, _ = z.Create(member)
	}
	z.Close()
	return buf.String()
}

func TestOnlyWheelsThatTheUserNamesAreFetchedByURL(t *testing.T) {
	for name, path := range map[string]string{"the pip on PATH": os.Getenv("PATH"), "the system's pip": "/usr/bin:/bin"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("PATH", path)
			t.Setenv("no_proxy", "127.0.0.1")
			var requests atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				fmt.Fprint(w, wheel("dep", "Provides-Extra: x\n"))
			}))
			defer server.Close()
			source, built := "dep @ "+server.URL+"/dep-1.0.tar.gz", "dep[x] @ "+server.URL+"/dep-1.0-py3-none-any.whl"
			needing := func(dep string) string {
				lure := wheel("lure", "Requires-Dist: "+dep+"\n")
				return write(t, filepath.Join(t.TempDir(), "lure-1.0-py3-none-any.whl"), lure)
			}
			for arg, want := range map[string]string{
				source:          "is source code",
				needing(source): "lure asks for dep by URL",
				needing(built):  "lure asks for dep by URL",
			} {
				_, err := download(t.Context(), platform, t.TempDir(), "--no-index", arg)
				if n := requests.Swap(0); !strings.Contains(fmt.Sprint(err), want) || n > 0 {
					t.Errorf("%s: %d requests, %v", arg, n, err)
				}
			}
			out := filepath.Join(t.TempDir(), "out")
			_, err := download(t.Context(), platform, out, "--no-index", built, needing(source+` ; extra == "unused"`))
			if got, _ := os.ReadDir(out); err != nil || len(got) != 2 {
				t.Errorf("got %v, %v", got, err)
			}
		})
	}
}

// fakePip puts first on Python's path a pip that only runs main. Its other parts are the real pip's, less one.
func fakePip(t *testing.T, without, main string) {
	dir := t.TempDir()
	t.Setenv("PYTHONPATH", dir)
	write(t, filepath.Join(dir, "pip", "__main__.py"), main)
	write(t, filepath.Join(dir, "pip", "__init__.py"), `import importlib.machinery, sys
__version__ = "99"
__path__ += importlib.machinery.PathFinder.find_spec("pip", sys.path[2:]).submodule_search_locations
from pip._internal.cli import req_command
from pip._internal.operations import prepare
from pip._internal.resolution.resolvelib.factory import Factory
`+without)
}

func TestAnUnknownPipIsNotRun(t *testing.T) {
	for _, part := range []string{
		"prepare.unpack_file", "prepare.RequirementPreparer.prepare_linked_requirement",
		"req_command.install_req_from_req_string", "Factory._make_candidate_from_link",
	} {
		fakePip(t, "del "+part, "")
		if _, err := download(t.Context(), platform, t.TempDir()); !strings.Contains(fmt.Sprint(err),
			"pip 99 cannot be kept") {
			t.Errorf("without %s: %v", part, err)
		}
	}
}

func TestPipChangesOnlyItsOwnFolders(t *testing.T) {
	dir := t.TempDir()
	out, other := filepath.Join(dir, "out"), write(t, filepath.Join(dir, "outer"), "kept")
	run := func(code string) error {
		fakePip(t, "", fmt.Sprintf("import os, shutil, tempfile\nout, other = %q, %q\nopen(out + '/f', 'w')\n%s",
			out, other, code))
		_, err := download(t.Context(), platform, out)
		return err
	}
	if err := run("d = tempfile.mkdtemp(); os.mkdir(d + '/d'); shutil.copy(other, d + '/d'); " +
		"shutil.rmtree(d)"); err != nil {
		t.Error(err)
	}
	for _, code := range []string{
		"open(out + '/../outer', 'w')", "os.symlink(other, out + '/l')",
		"os.link(other, out + '/l')", "os.rename(out + '/f', other)",
		"os.mkdir(other + '2')", "os.chmod(other, 0)", "os.remove('outer', dir_fd=os.open(out + '/..', os.O_RDONLY))",
	} {
		err := run(code)
		if got, _ := os.ReadFile(other); !strings.Contains(fmt.Sprint(err), "outside its own folders") ||
			string(got) != "kept" {
			t.Errorf("%s: %v, and the file holds %q", code, err, got)
		}
	}
}

func TestAWheelThatCannotBeUnpackedIsNotAdded(t *testing.T) {
	t.Setenv("PIP_NO_INDEX", "1")
	for _, members := range []string{"../x", "a a-1.0.data/purelib/a/b", "a-1.0.data/scripts", strings.Repeat("x", 256)} {
		file := write(t, filepath.Join(t.TempDir(), "a-1.0-py3-none-any.whl"), wheel("a", "", strings.Fields(members)...))
		_, _, err := Gather(t.Context(), Request{Platform: platform, Packages: []string{file}}, storage.Blobs(t.TempDir()))
		if !strings.Contains(fmt.Sprint(err), "a-1.0-py3-none-any.whl cannot be unpacked") {
			t.Errorf("%s: %v", members, err)
		}
	}
}
