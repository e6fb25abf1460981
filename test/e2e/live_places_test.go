//go:build linux && integration

package e2e

import (
	"testing"
)

func TestLiveWorkspaceUnderAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	r := newRig(t).asUser()
	r.init()
	r.serve()
	m := r.join("laptop").start()
	// The test's own files belong to root, so the cases that copy onto them are left to TestCopies.
	for _, cases := range []map[string]func(*testing.T, box){commandCases, confinedCases, confinedCopyCases(m)} {
		runInBoxes(t, r, cases)
	}
	runLiveHogs(t, r)
	checkWritableRoot(r)
}

func TestLiveWorkspaceUnconfined(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop").start("--allow-unconfined")
	for name, test := range commandCases {
		if name != "run goes into the same sandbox" { // That names no machine, as it must after an unconfined job.
			t.Run(name, func(t *testing.T) { test(t, r.in(t).startBox("--unconfined", "--on", "laptop")) })
		}
	}
	b := r.startBox("--unconfined", "--on", "laptop")
	b.cp(r.write("f", "data"), "BOX:"+r.path("outside/f")).exits(0)
	b.cp("BOX:"+r.path("outside/f"), "-").exits(0).prints("data")
	b.playpen("cell", "-c", "import os; os.getuid()", b.name).exits(0).prints("0\n")
	b = r.startFrom(map[string]string{"f": "1\n"}, "--unconfined", "--on", "laptop")
	b.do("echo 2 >f").exits(0)
	b.changed("f")
}

func TestLiveWorkspaceWithPackages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.addWheels("--platform", foreign, r.wheel("app", "1.0")).exits(0)
	r.addBusybox("tiny", "")

	b := r.startBox("--local")
	b.playpen("exec", b.name, "python3", "-c", "import app; print(app.version)").exits(0).prints("1.0\n")
	b.playpen("cell", "-c", "import app; app.version", b.name).exits(0).prints("'1.0'\n")

	b = r.startBox("--local", "--container", "tiny")
	b.do("ls /bin/busybox; ls /usr/bin; busybox sleep 600 & echo $! >/tmp/pid").exits(0).prints("/bin/busybox\n")
	b.do("kill -0 $(cat /tmp/pid)").exits(0)
	b.cp("BOX:/bin/python3", "-").exits(0).prints("#!/bin/sh\n")

	b = r.startFrom(map[string]string{"f": "1\n", ".git/HEAD": "x"}, "--local", "--container", "tiny", "--writable-root")
	b.do("echo 2 >/top; cat /top >f; echo 3 >/bin/x").fails().says("Read-only")
	b.changed("f")
}
