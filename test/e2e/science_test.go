//go:build linux && integration

package e2e

import (
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// online starts a program that may use this computer's package index.
func (r *rig) online(program string, args ...string) *process {
	cmd := r.command(program, args...)
	cmd.Env = append(os.Environ(), "PLAYPEN_HOME="+string(r.home))
	if r.user != nil {
		cmd.Env = append(cmd.Env, "HOME="+r.dir, "PATH=/usr/bin:/bin")
	}
	p := start(r.t, cmd)
	p.waitLimit = 10 * time.Minute
	return p
}

// plots checks that a script reads a CSV with pandas and returns a PNG, with no network.
func (r *rig) plots(flags ...string) {
	r.t.Helper()
	script := r.write("plot.py",
		"import pandas\nsales = "+
			"pandas.read_csv('sales.csv')\nprint(sales.n.sum())\nsales.plot(x='month').figure.savefig('plot.png')\n")
	run := r.playpen(append(append([]string{"run", "--file", r.write("sales.csv", "month,n\n1,3\n2,4\n")}, flags...),
		script)...)
	run.waitLimit = 10 * time.Minute
	run.exits(0).prints("7\n")
	if image := must(png.Decode(strings.NewReader(r.read("playpen-out/last/plot.png"))))(r.t); image.Bounds().Dx() != 640 {
		r.t.Errorf("the plot is %v", image.Bounds())
	}
}

func TestPandasFromAWheelSet(t *testing.T) {
	t.Parallel()
	r := newRig(t).asUser()
	r.init()
	r.serve()
	r.join("laptop").start()
	r.online("playpen", "wheels", "add", "pandas", "matplotlib").exits(0)
	r.plots()
	r.cellsReturnFramesAndFigures()
	r.sh("pip install pandas; ls /playpen/wheels/site-packages/pandas/__pycache__").exits(0).
		shows("already satisfied: pandas").shows("__init__.cpython")
}

func TestPandasFromAPodmanImage(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.online("sh", must(filepath.Abs("testdata/image.sh"))(t)).exits(0)
	r.playpen("containers", "add", "sci", "docker.tar").exits(0)
	r.playpen("containers", "add", "oci", "oci.tar").exits(0)
	got := decode[[]struct{ Size int64 }](r.playpen("containers", "list", "--json"))
	if len(got) != 2 || got[0] != got[1] {
		t.Errorf("the two formats give %v", got)
	}
	r.plots("--container", "sci")
	r.notebook("--container", "sci").gives("!echo $GREETING\nimport numpy\nint(numpy.ones(3).sum())", "from the image\n3")
	r.sh(`echo "$GREETING, ${PATH%%:*}, $HOME"; for p in /bin/ls /usr/bin/curl /sys/class; do test -e $p && echo "sees $p"; done
		for p in /x /opt/x /etc/passwd /dev/x /playpen/x; do (: >$p) 2>/dev/null && echo "wrote $p"; done
		python -c 'print("Seccomp:\t2" in open("/proc/self/status").read())'`, "--container", "sci").exits(0).
		prints("from the image, /opt/tools, /home/playpen\nTrue\n")
	r.addWheels("--container", "sci", r.wheel("tiny", "1.0")).exits(0)
	r.sh("python3 -c 'import tiny, numpy' && echo kept >~/f", "--container", "sci", "--workspace", "w").exits(0)
	r.sh("cat ~/f", "--workspace", "w").exits(0).prints("kept\n")
	r.sh("true", "--container", "sci", "--lang", "node").exits(127).says("in the container's image")
	r.sh("true", "--container", "sci", "--unconfined").exits(125).says("leave out --container")
}
