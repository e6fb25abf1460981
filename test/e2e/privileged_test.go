//go:build linux && integration

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"playpen/internal/cli/home"
)

var pythonCases = map[string]func(*testing.T, *rig){
	"unflushed Python keeps its output at a timeout": func(t *testing.T, r *rig) {
		script := r.write("slow.py", "import time\nprint('early')\nopen('f', 'w').write('kept')\ntime.sleep(300)\n")
		if r.playpen("run", "--timeout", "3", script).exits(124).prints("early\n"); r.read("playpen-out/last/f") != "kept" {
			t.Error("the file was lost")
		}
	},
	"input ends at once": func(_ *testing.T, r *rig) {
		r.playpen("run", r.write("ask.py", "input()\n")).exits(1).says("EOFError")
	},
	"python is python3": func(_ *testing.T, r *rig) {
		script := "#!/usr/bin/env python\r\nimport multiprocessing, os\r\nprint(multiprocessing.Pool(2).map(abs, " +
			"[-1]))\r\nos.system('python -c \"print(2)\"')\r\n"
		r.playpen("run", r.write("old", script)).exits(0).prints("[1]\n2\n")
	},
	"stdin is Python unless it says otherwise": func(t *testing.T, r *rig) {
		cmd := r.command("playpen", "run", "-", "x")
		cmd.Stdin = strings.NewReader("import sys; print(sys.argv[1])")
		start(t, cmd).exits(0).prints("x\n")
	},
	"the host is out of reach": func(_ *testing.T, r *rig) {
		script := r.write("dial.py", fmt.Sprintf("import socket\nsocket.create_connection(('127.0.0.1', %d))", r.port))
		r.playpen("run", script).exits(1).says("ConnectionRefusedError")
	},
	"a tree too deep for any path is removed": func(_ *testing.T, r *rig) {
		r.playpen("run", r.write("deep.py",
			"import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d'); os.chmod('..', 0o100)")).exits(125).says("64 levels")
	},
}

// asUser makes an ordinary user run all of the rig's commands.
func (r *rig) asUser() *rig {
	if os.Geteuid() != 0 {
		r.t.Fatal("this test needs root")
	}
	r.user = &syscall.Credential{Uid: 4321, Gid: 4321}
	check(r.t, os.Chown(r.dir, 4321, 4321))
	return r
}

func TestCasesWithPython(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	runCases(t, r, m, pythonCases)
}

func TestCasesAsOrdinaryUser(t *testing.T) {
	t.Parallel()
	r := newRig(t).asUser()
	r.init()
	r.serve()
	all := maps.Clone(cases)
	maps.Copy(all, pythonCases)
	runCases(t, r, r.join("laptop").start(), all)
	r.sh("echo local", "--local").exits(0).prints("local\n")
}

func TestKeysUnderTheAllowListAreHidden(t *testing.T) {
	t.Parallel()
	r := newRig(t).asUser()
	r.write("opt/tool", "shown\n")
	check(t, os.Chown(r.path("opt"), 4321, 4321))
	script := r.write("look.sh", "#!/bin/sh\ncat /opt/tool; find /opt/playpen -type f")
	// The host's folder is under /opt, in a mount namespace of this test's own.
	cmd := exec.Command("unshare", "--mount", "sh", "-ec",
		`mount --bind opt /opt; exec setpriv --reuid 4321 --regid 4321 --clear-groups "$@"`,
		"sh", filepath.Join(bin, "playpen"), "run", "--local", script)
	cmd.Dir, cmd.Env = r.dir, []string{"PATH=" + os.Getenv("PATH"), "PLAYPEN_HOME=/opt/playpen"}
	r.home = home.Host(r.path("opt/playpen"))
	start(t, cmd).exits(0).prints("shown\n")
}

func TestNoSandboxMeansNoRun(t *testing.T) {
	t.Parallel()
	for _, user := range []string{"0", "1000"} {
		r := newRig(t)
		// In a user namespace that may have no others, as some distributions and containers arrange.
		r.start("unshare", "--map-user", user, "--map-group", user, "--keep-caps", "sh", "-ec",
			`echo 0 > /proc/sys/user/max_user_namespaces; exec "$@"`,
			"sh", filepath.Join(bin, "playpen"), "run", "--local", r.write("s.sh", honest)).
			exits(125).prints("").says("cannot build a sandbox", "sysctl -w user.max_user_namespaces")
	}
}

// TestClockDoesNotMatter builds a runner whose time.Now is wrong, as a static program
// heeds no faketime and Linux has one wall clock.
func TestClockDoesNotMatter(t *testing.T) {
	r, _ := served(t)
	source := filepath.Join(strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())(t))), "src",
		"time", "time.go")
	const reading = "sec, nsec, mono := runtimeNow()\n"
	if !strings.Contains(r.read(source), reading) {
		t.Fatalf("%s no longer reads the clock as this test expects", source)
	}
	patched := strings.NewReplacer(reading, reading+"sec += skew\n", "import (", "import (\n\"syscall\"").
		Replace(r.read(source)) +
		"\nvar skew = func() int64 { s, _ := syscall.Getenv(\"SKEW_HOURS\"); n, _ := atoi(s); return int64(n) * 3600 }()\n"
	overlay := must(json.Marshal(map[string]any{"Replace": map[string]string{source: r.path(r.write("time.go",
		patched))}}))(t)
	build := exec.Command("go", "build", "-trimpath", "-overlay", r.path(r.write("overlay.json", string(overlay))), "-o",
		r.path("skewed"), "playpen/cmd/runner")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	r.publishSample()
	today := r.start("date", "-u", "+%Y/%m/%d").line()
	for _, hours := range []string{"75", "-75"} {
		m := r.machine("off" + hours)
		skewed := func(args ...string) *process {
			return r.start("env",
				append([]string{"SKEW_HOURS=" + hours, "PLAYPEN_RUNNER_HOME=" + string(m.home), "./skewed"}, args...)...)
		}
		skewed("join", r.playpen("invite", "--token", m.name).line()).exits(0)
		if log := skewed().says("connected").stderr.String(); strings.Contains(log, today) {
			t.Fatalf("the runner's clock is right: %s", log)
		}
		r.sh("echo 2 > f", "--on", m.name, "--file", r.write("f", "1\n")).exits(0).says("1 file")
		r.playpen("verify", "last").exits(0)
		r.sh("sleep 300", "--on", m.name, "--timeout", "1").exits(124)
		skewed("run", "sample").exits(0).prints("executed\n")
	}
}
