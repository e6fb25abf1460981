//go:build linux && integration

package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"playpen/storage"
)

// addBusybox adds a container of the static busybox, whose python3 is that shell script.
func (r *rig) addBusybox(container, python string) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for path, content := range map[string]string{"bin/busybox": r.read(must(exec.LookPath("busybox"))(r.t)),
		"bin/python3": "#!/bin/sh\n" + python} {
		check(r.t, w.WriteHeader(&tar.Header{Name: path, Mode: 0o755, Size: int64(len(content))}))
		fmt.Fprint(w, content)
	}
	for _, applet := range strings.Fields("sh cat ls ln mkdir truncate head") {
		check(r.t, w.WriteHeader(&tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}))
	}
	check(r.t, w.Close())
	r.write("image/layer.tar", buf.String())
	r.write("image/config.json",
		fmt.Sprintf(`{"os": "linux", "architecture": %q, "config": {"Env": ["PATH=/bin"]}, "rootfs": {"type": "layers", "diff_ids": ["sha256:%s"]}}`,
			runtime.GOARCH, storage.RefOf(buf.Bytes()).Digest))
	r.write("image/manifest.json", `[{"Config": "config.json", "Layers": ["layer.tar"]}]`)
	r.start("tar", "cf", "image.tar", "-C", "image", "manifest.json", "config.json", "layer.tar").exits(0)
	r.playpen("containers", "add", container, "image.tar").exits(0)
}

func TestCompilingAddsOnlyBytecodeToASet(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.addWheels("--platform", foreign, r.wheel("app", "1.0"), r.wheel("big", "1.0"), r.wheel("link", "1.0")).exits(0)
	const out = "mkdir -p /work/playpen/wheels/site-packages; cd /work/playpen/wheels/site-packages; " +
		"echo kept >app.cpython-39.pyc\n"
	r.addBusybox("meddler", `for d in . /playpen/wheels; do echo changed >$d/site-packages/app.py; done
		`+out+`echo new >new.py; echo new >new.cpython-39.pyc; ln -s app.cpython-39.pyc link.cpython-39.pyc; truncate -s 17M big.cpython-39.pyc`)
	r.addBusybox("filler", out+"for f in 1 2 3 4 5; do head -c 20000000 /dev/zero >/tmp/$f; done")
	const look = "cd /playpen/wheels/site-packages; head -n1 app.py; ls *.py; ls __pycache__ || true"
	const signed = "version = '1.0'\napp.py\nbig.py\nlink.py\n"
	r.sh(look, "--container", "meddler").exits(0).prints(signed + "app.cpython-39.pyc\n")
	r.sh(look, "--container", "filler").exits(0).prints(signed)
	r.sh("python3 -v -c 'import app'").exits(0).says("code object from '/playpen/wheels/site-packages/__pycache__/app.")
}

func TestPackagesInUseStayUnpacked(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	copies := func() []string {
		return must(fs.Glob(os.DirFS(string(m.home)), "packages/wheels/default/*"))(t)
	}
	first := r.addWheels("--platform", foreign, r.wheel("app", "1.0")).line()
	for _, container := range []string{"a", "b", "c", "d"} {
		r.addBusybox(container, "")
		r.sh("true", "--container", container).exits(0)
	}
	wanted := copies()
	if len(wanted) != 4 {
		t.Fatalf("four containers have the copies %v", wanted)
	}
	for _, version := range []string{"2.0", "3.0", "4.0"} {
		r.sh("true", "--container", "a", "--wheels", first).exits(0)
		r.addWheels(r.wheel("app", version)).exits(0)
		r.sh("true", "--container", "a").exits(0)
	}
	got := copies()
	others := slices.DeleteFunc(slices.Clone(got), func(c string) bool { return slices.Contains(wanted, c) })
	if len(got) != 6 || len(others) != 2 {
		t.Errorf("the copies are %v; want %v and two more", got, wanted)
	}
}

func TestSetForAnotherCLibraryIsLeftOut(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	ours := r.sh(`python3 -c 'import platform as p; print(p.python_version(), p.machine())'`).line()
	python, arch, _ := strings.Cut(ours, " ")
	for libc, tag := range map[string]string{"musl-1.2": "musllinux_1_2_", "glibc-2.17": "manylinux_2_17_"} {
		wheel := r.write(libc+"/app-1.0-py3-none-"+tag+arch+".whl", r.read(r.wheel("app", "1.0")))
		r.addWheels("--name", libc, "--platform", python+"/"+arch+"/"+libc, wheel).exits(0)
	}
	r.sh("python3 -c 'import app'", "--wheels", "glibc-2.17").exits(0)
	r.sh("python3 -c 'import app'", "--wheels", "musl-1.2").exits(1).says("with musl and was left out")
}
