//go:build linux && integration

package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
)

func TestWheelsAddedAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	wheels := []string{r.wheel("a", "1.0"), r.wheel("b", "1.0"), r.wheel("c", "1.0")}
	var adding []*process
	for _, wheel := range wheels {
		adding = append(adding, r.addWheels("--platform", foreign, wheel))
	}
	for _, p := range adding {
		p.exits(0)
	}
	if got := r.defaultPackages(); got != "a-1.0 b-1.0 c-1.0" {
		t.Errorf("the set has %s", got)
	}
}

func TestPipsFlagsAndPipedRequirements(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.wheel("app", "1.0", "base")
	r.wheel("app", "2.0rc1", "base")
	r.wheel("base", "1.0")
	r.wheel("base", "2.0")
	cmd := r.command("playpen", "wheels", "add", "--platform", foreign,
		"--no-index", "-f", "index", "--pre", "-c", r.write("limits.txt", "base<2"), "-r", "/dev/stdin")
	cmd.Stdin = strings.NewReader("app\n")
	start(t, cmd).exits(0)
	if got := r.defaultPackages(); got != "app-2.0rc1 base-1.0" {
		t.Errorf("the set has %s", got)
	}
}

// The pool's machines are runners that the test starts, and its driver is a program that does nothing.
func TestWheelsAreFetchedForAPoolThatIsResetting(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	check(t, os.Chmod(r.path(r.write("driver", "#!/bin/sh\n")), 0o755))
	l := must(ledger.Open(r.home.Ledger()))(t)
	defer l.Close()
	names := []string{"vm-1", "vm-2"}
	for _, name := range names {
		plan := ledger.DefaultPlan(name)
		plan.Pool, plan.Made, plan.Baseline = "vm", time.Now(), time.Now()
		plan.Driver, plan.Settings = "command", fmt.Appendf(nil, `{"path": %q}`, r.path("driver"))
		check(t, l.Save(plan))
	}
	r.serve()
	type run struct{ Machine string }
	runs := func() []run { return decode[[]run](r.playpen("runs", "--json").exits(0)) }

	adding := r.addWheels(r.wheel("app", "1.0"))
	eventually(t, "the probe is queued", func() bool { return len(runs()) > 0 })
	card := wire.Card{
		Endpoints: []string{r.address()},
		HostKey:   must(r.home.Keys().SSHKey())(t).PublicKey(),
		Signer:    must(r.home.Keys().PublicKey(home.SigningKey))(t),
	}
	for _, name := range names {
		m := r.machine(name)
		m.do("join", must(l.Members.Reinvite(name, card, time.Hour))(t)).exits(0)
		m.start()
	}
	adding.exits(0)
	r.addWheels("--name", "named", "--for", "vm", "app").exits(0)
	got := runs()
	if len(got) != 2 || !strings.HasPrefix(got[0].Machine, "vm-") || !strings.HasPrefix(got[1].Machine, "vm-") {
		t.Errorf("the probes ran on %v", got)
	}
}

func TestSetSurvivesAJobsOwnPythonPath(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop").start("--allow-unconfined")
	r.addWheels("--platform", foreign, r.wheel("app", "1.0")).exits(0)
	const prepare = "mkdir -p src; echo 'import app; print(app.version)' >src/own.py\n"
	const script = prepare + `PYTHONPATH=src python3 -m own
		export PYTHONPATH=src; app
		python3 -m venv --without-pip v; v/bin/python -m own
		echo 'print("theirs")' >src/sitecustomize.py; /usr/bin/python3 -m own`
	for _, flags := range [][]string{nil, {"--unconfined", "--on", "laptop"}} {
		r.sh(script, flags...).exits(0).prints("1.0\nok\n1.0\ntheirs\n1.0\n")
	}

	in := func(script string, flags ...string) *process {
		return r.sh(prepare+script, append(flags, "--workspace", "w", "--on", "laptop")...)
	}
	in("python3 -m own", "--env", "PYTHONPATH=src").exits(0).prints("1.0\n")
	in("PYTHONPATH=src python3 -m own", "--wheels", "none").exits(1).says("No module named 'app'")
	// What a job does to its home neither leads the runner out of it nor stops the next job.
	check(t, os.Mkdir(r.path("outside"), 0o777))
	in(fmt.Sprintf("rm -r ~/.local; ln -s '%s' ~/.local", r.path("outside"))).exits(0)
	in("python3 -c 'import app'").exits(0)
	if made := must(os.ReadDir(r.path("outside")))(t); len(made) > 0 {
		t.Errorf("the runner made %v", made)
	}
}

func TestImagesAsPodmanSavesThem(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	r.start("unshare", "--mount", "--net", "sh", must(filepath.Abs("testdata/formats.sh"))(t)).exits(0)
	type added struct{ Image, Arch string }
	add := func(args ...string) added {
		return decode[added](r.playpen(append([]string{"containers", "add", "--json"}, args...)...).exits(0))
	}
	for _, saved := range must(os.ReadDir(r.path("saved")))(t) {
		if got := add("box", filepath.Join("saved", saved.Name())); got.Arch != runtime.GOARCH {
			t.Errorf("%s gives %v", saved.Name(), got)
		}
	}
	want := add("box", "saved/docker-archive")
	piped := r.command("playpen", "containers", "add", "--json", "box", "-")
	piped.Stdin = strings.NewReader(r.read("saved/docker-archive.zst"))
	if got := decode[added](start(t, piped).exits(0)); got != want {
		t.Errorf("stdin gives %v, and the file %v", got, want)
	}
	r.playpen("containers", "add", "box", "two-images").exits(1).says("--image", "localhost/box:latest", "localhost/far")
	if got := add("--image", "box", "box", "two-images"); got != want {
		t.Errorf("--image gives %v; want %v", got, want)
	}
	add("--platform", "linux/riscv64", "far", "saved/platforms")
	r.sh("true", "--container", "far").exits(125).says("it is built for riscv64")

	r.sh("echo ran | cat", "--container", "box").exits(0).prints("ran\n")
	bin := must(fs.Glob(os.DirFS(string(m.home)), "packages/containers/box/*/files/bin"))(t)[0]
	stat := func(name string) fs.FileInfo { return must(os.Stat(filepath.Join(string(m.home), bin, name)))(t) }
	if !os.SameFile(stat("sh"), stat("cat")) {
		t.Error("the machine has a copy of busybox for each of its names")
	}
	size := decode[[]struct{ Size int64 }](r.playpen("containers", "list", "--json"))[0].Size
	if size != stat("sh").Size() {
		t.Errorf("the image is listed with %d bytes", size)
	}
}
