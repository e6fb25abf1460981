//go:build linux && integration

package e2e

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/storage"
)

// wheel writes a package with a command that prints ok, and returns its file's name.
// A version may be followed by a space and the wheel's tags.
func (r *rig) wheel(name, version string, requires ...string) string {
	version, tags, _ := strings.Cut(version+" py3-none-any", " ")
	tags = strings.Fields(tags)[0]
	info, metadata := name+"-"+version+".dist-info/", "Metadata-Version: 2.1\nName: "+name+"\nVersion: "+version+"\n"
	for _, requirement := range requires {
		metadata += "Requires-Dist: " + requirement + "\n"
	}
	var buf bytes.Buffer
	z := zip.NewWriter(&buf)
	for path, content := range map[string]string{
		name + ".py": "version = '" + version + "'\ndef main(): print('ok')\n", info + "METADATA": metadata,
		info + "RECORD":           "",
		info + "WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: " + tags + "\n",
		info + "entry_points.txt": "[console_scripts]\n" + name + " = " + name + ":main\n",
	} {
		fmt.Fprint(must(z.Create(path))(r.t), content)
	}
	check(r.t, z.Close())
	return r.write("index/"+name+"-"+version+"-"+tags+".whl", buf.String())
}

// addWheels runs `playpen wheels add` with the rig's own folder as the only index.
func (r *rig) addWheels(args ...string) *process {
	cmd := r.command("playpen", append([]string{"wheels", "add"}, args...)...)
	cmd.Env = append(cmd.Env, "PIP_NO_INDEX=1", "PIP_FIND_LINKS=index")
	return start(r.t, cmd)
}

func (r *rig) defaultPackages() string {
	var names []string
	for _, p := range decode[[]struct{ Packages []struct{ File string } }](r.playpen("wheels", "list", "default",
		"--json").exits(0))[0].Packages {
		names = append(names, strings.TrimSuffix(strings.TrimSuffix(p.File, ".whl"), "-py3-none-any"))
	}
	return strings.Join(names, " ")
}

const foreign = "3.9.1/aarch64/glibc-2.28"

func TestWheelsAreChosenForTheMachine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("pip.py", "raise SystemExit('the pip of this folder ran')")
	r.wheel("app", "1.0", "native", `older; python_version < "3.10" and platform_machine == "aarch64"`,
		`newer; python_version >= "3.10"`)
	r.wheel("older", "1.0")
	for _, tags := range []string{"1.0 cp39-cp39-manylinux2014_aarch64", "2.0 cp39-cp39-manylinux_2_34_aarch64",
		"3.0 cp311-cp311-manylinux2014_x86_64"} {
		r.wheel("native", tags)
	}
	r.addWheels("--platform", foreign, "app").exits(0)
	if got := r.defaultPackages(); got != "app-1.0 native-1.0-cp39-cp39-manylinux2014_aarch64 older-1.0" {
		t.Errorf("the set has %s", got)
	}
	r.sh("python3 -c 'import native'", "--local").exits(1).says("is for Python 3.9 on aarch64 and was left out")
	r.addWheels("--for", "local", "older").exits(1).says("the set default is for " + foreign)
	r.addWheels("absent").exits(1).says("there is no wheel of absent for " + foreign)
}

func TestAddingWheelsRunsNoCodeAndHonoursHashes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("src/setup.py", fmt.Sprintf("open(%q, 'w')\nfrom setuptools import setup\nsetup(name='src')", r.path("ran")))
	r.start("tar", "czf", "src-1.0.tar.gz", "src").exits(0)
	url := "file://" + strings.ReplaceAll(r.path("src-1.0.tar.gz"), " ", "%20")
	for _, args := range [][]string{{"./src"}, {"src @ " + url}, {"-r", r.write("e.txt", "-e ./src\n")}} {
		r.addWheels(append(args, "--platform", foreign)...).exits(1).says("would run its code")
		if _, err := os.Stat(r.path("ran")); err == nil {
			t.Fatalf("%v ran code", args)
		}
	}
	digest := storage.RefOf([]byte(r.read(r.wheel("tiny", "1.0")))).Digest.String()
	r.addWheels("--platform", foreign, "-r", r.write("bad.txt", "tiny==1.0 --hash=sha256:"+strings.Repeat("0", 64))).
		exits(1).says("does not match its --hash")
	r.playpen("wheels", "list", "--json").prints("[]\n")
	utf16 := "\xff\xfe" + strings.Join(strings.Split("tiny==1.0 \\\r\n  --hash=sha256:"+digest+"\r\n", ""), "\x00") +
		"\x00"
	r.addWheels("--platform", foreign, "-r", r.write("good é.txt", utf16)).exits(0)
	bom := decode[struct {
		BOMFormat  string
		Components []struct {
			PURL   string
			Hashes []struct{ Content string }
		}
	}](r.playpen("wheels", "list", "--sbom").exits(0))
	if fmt.Sprint(bom) != "{CycloneDX [{pkg:pypi/tiny@1.0 [{"+digest+"}]}]}" {
		t.Errorf("the SBOM is %+v", bom)
	}
}

func TestWheelSet(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop").start("--allow-unconfined")
	r.wheel("base", "1.0")
	r.addWheels(r.wheel("app", "1.0", "base<3")).exits(0)
	r.wheel("base", "2.0")
	r.wheel("base", "3.0")
	r.addWheels(r.wheel("tool", "1.0", "base")).exits(0)
	r.addWheels("base==3.0").exits(1).says("conflict")
	if got := r.defaultPackages(); got != "app-1.0 base-1.0 tool-1.0" {
		t.Errorf("the set has %s", got)
	}
	r.addWheels("base==2.0").exits(0).says("base==2.0 replaces base==1.0")

	// The share is trusted no more for a set than for a job.
	blob := r.home.Share().Blobs().Path(storage.RefOf([]byte(r.read("index/app-1.0-py3-none-any.whl"))).Digest)
	whole := r.read(blob)
	r.write(blob, "X"+whole[1:])
	r.sh("echo ran").exits(125).prints("").says("wheel set default", "does not match its digest")
	r.write(blob, whole)

	const version = "python3 -c 'import base; print(base.version)'"
	r.sh(version + "; tool; pip install -q app; touch /playpen/wheels/x 2>/dev/null || echo sealed").exits(0).
		prints("2.0\nok\nsealed\n")
	check(t, os.Remove(blob))
	check(t, os.RemoveAll(filepath.Join(string(m.home), "cache", filepath.Base(blob))))
	r.sh(version+"; tool", "--unconfined").exits(0).prints("2.0\nok\n")
	r.start("playpen-reimage", "setup", "--new-baseline", "laptop").exits(0)
	r.sh("python3 -c 'import absent'").exits(1).
		says("absent is not in the wheel set default, which has app==1.0, base==2.0, tool==1.0")
	r.sh("python3 -m pip install absent").exits(1).says("absent is not in the wheel set default, which has app==1.0")
	r.sh(version, "--wheels", "none").exits(1).says("No module named 'base'")
	r.sh("pip install -q base-3.0*.whl", "--workspace", "w", "--file", "index/base-3.0-py3-none-any.whl").exits(0)
	r.sh(version, "--workspace", "w").exits(0).prints("3.0\n")

	pinned := r.addWheels("--name", "other", "tool").line()
	r.playpen("publish", "--name", "s", "--wheels", pinned, r.write("s.sh", "#!/bin/sh\n"+version)).exits(0)
	m.do("run", "s").exits(0).prints("3.0\n")
	for user, key := range map[string]ssh.Signer{"laptop": m.key(), "reader": r.reader("reader")} {
		client := must(r.login(user, key))(t)
		_, err := must(sftp.NewClient(client))(t).Stat("/wheels/" + pinned + "/bundle.json")
		if (err == nil) != (user == "laptop") {
			t.Errorf("for the %s: %v", user, err)
		}
		client.Close()
	}
}

func TestASetIsFetchedAgainForAnotherPython(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	own := r.wheel("own", "1.0", "native")
	r.wheel("native", "1.0 cp39-cp39-manylinux2014_aarch64")
	r.addWheels("--platform", foreign, own).exits(0)
	check(t, os.Remove(r.path(own)))
	r.sh("python3 -c 'import native'", "--local").exits(1).says("`playpen wheels refetch default`")
	r.wheel("native", "2.0")
	r.playpen("wheels", "refetch", "--no-index", "-f", "index", "default").exits(0).says("replaces")
	r.sh("python3 -c 'import own, native; print(native.version)'", "--local").exits(0).prints("2.0\n")
}

func TestAnIdleMachinePreparesItsUsualWheelSets(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop").start()
	r.addWheels(r.wheel("base", "1.0")).exits(0)
	r.addWheels("--name", "used", r.wheel("app", "1.0")).exits(0)
	r.addWheels("--name", "unused", r.wheel("other", "1.0")).exits(0)
	r.sh("app", "--wheels", "used").exits(0)

	// A reset leaves nothing of them.
	m.runner.stop()
	packages := filepath.Join(string(m.home), "packages")
	check(t, os.RemoveAll(packages))
	check(t, os.RemoveAll(filepath.Join(string(m.home), "cache")))
	m.start()
	eventually(t, "two sets are unpacked", func() bool {
		return len(must(filepath.Glob(packages+"/wheels/*/*/bundle.json"))(t)) == 2
	})
	for _, wheel := range []string{"base", "app"} {
		check(t, os.Remove(r.wheelInShare(wheel)))
	}
	r.sh("base").exits(0).prints("ok\n")
	r.sh("app", "--wheels", "used").exits(0).prints("ok\n")
}

// wheelInShare returns where the share keeps version 1.0 of a package.
func (r *rig) wheelInShare(name string) string {
	content := r.read("index/" + name + "-1.0-py3-none-any.whl")
	return r.home.Share().Blobs().Path(storage.RefOf([]byte(content)).Digest)
}
