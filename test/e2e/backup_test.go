//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"playpen/internal/cli/home"
	"playpen/storage"
)

// moved returns the rig of another computer at the same address, which has nothing of Playpen's yet.
func (r *rig) moved(folder string) *rig {
	other := *r
	other.home = home.Host(r.path(folder))
	return &other
}

func TestAHostComesBackFromItsBackup(t *testing.T) {
	t.Parallel()
	r, server := served(t)
	m := r.join("laptop").start("--allow-unconfined")
	counted := "echo x >> '" + r.path("count") + "'"
	done := decode[report](r.sh("echo kept; echo made > result", "--json").exits(0))
	r.playpen("publish", "--name", "hello", r.write("hello.sh", "#!/bin/sh\necho hello\n")).exits(0)
	token := r.playpen("invite", "--token", "late").line()
	running := r.sh(counted+"; echo begun; until [ -e '"+r.path("go on")+"' ]; do sleep 0.05; done",
		"--on", "laptop", "--unconfined")
	running.shows("begun")
	queued := r.sh(counted, "--on", "laptop", "--unconfined", "--detach").line()

	r.playpen("backup", "small").exits(0)
	whole := r.playpen("backup", "--results", "-").exits(0).stdout.String()
	if mode := must(os.Stat(r.path("small")))(t).Mode(); mode != 0o600 {
		t.Errorf("the backup has the mode %v", mode)
	}
	r.write("go on", "")
	running.exits(0)
	r.playpen("logs", "-f", queued).exits(0)
	server.stop()

	fresh := r.moved("new host")
	piped := fresh.command("playpen", "init", "--from", "-")
	piped.Stdin = strings.NewReader(whole)
	start(t, piped).exits(0).says("2 runs that had not finished became lost", "has been reset since").shows("laptop")
	server = fresh.serve()
	fresh.sh("true", "--on", "laptop").exits(0)
	if got := fresh.show(queued); got.State != "lost" || r.read("count") != "x\nx\n" {
		t.Errorf("the queued run is %+v, and the jobs counted %q", got, r.read("count"))
	}
	for _, run := range decode[[]report](fresh.playpen("runs", "--json").exits(0)) {
		if run.ID != queued {
			fresh.playpen("verify", run.ID).exits(0).shows("both logs")
		}
	}
	fresh.playpen("logs", done.ID).exits(0).prints("kept\n")
	m.do("run", "hello").exits(0).prints("hello\n")
	r.machine("late").do("join", token).fails().says("withdrawn")
	fresh.doctor(0).finds("warning", "machine laptop", "dirty")
	server.stop()

	small := r.moved("host with no results")
	small.playpen("init", "--from", "small").exits(0)
	small.playpen("verify", done.ID).exits(0).shows("left out of the backup")
	small.playpen("logs", done.ID).fails().says("left out of the backup")
	if listing := r.start("tar", "tf", "small").line(); strings.Contains(listing, "spool") {
		t.Errorf("the backup holds\n%s", listing)
	}
}

func TestABadBackupOrAFullHomeChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.playpen("backup", r.write("notes", "precious")).fails().says("is not a backup")
	r.playpen("backup", "good").exits(0)
	r.playpen("backup", "good").exits(0)
	good := r.read("good")
	flipped := func(at int) string { return good[:at] + string([]byte{good[at] ^ 1}) + good[at+1:] }
	fresh := r.moved("new host")
	for _, bad := range []string{
		"", "age-encryption.org/v1\n", good[:len(good)-1], good[:len(good)-64], good[:len(good)/2], good + "x",
		flipped(len(good) / 2), flipped(len(good) - 100), flipped(1700),
	} {
		fresh.playpen("init", "--from", r.write("bad", bad)).fails().says("nothing was changed")
		if r.exists("new host") {
			t.Fatalf("a backup of %d bytes has left a folder", len(bad))
		}
	}
	fresh.playpen("init", "--from", r.write("newer", strings.Replace(good, `"version":1`, `"version":2`, 1))).
		fails().says("upgrade Playpen")
	r.write("new host/mine", "precious")
	fresh.playpen("init", "--from", "good").fails().says("is not empty")
	if left := must(os.ReadDir(string(fresh.home)))(t); len(left) != 1 || r.read("notes") != "precious" {
		t.Errorf("the folder holds %v", left)
	}
}

func TestAMachineThatMayHaveRunAnUnconfinedJobIsSuspectAfterARestore(t *testing.T) {
	t.Parallel()
	r, server := served(t)
	r.join("open").start("--allow-unconfined")
	r.join("closed").start()
	r.sh("true", "--on", "open").exits(0)
	r.playpen("backup", "before").exits(0)
	r.sh("true", "--on", "open", "--unconfined").exits(0)
	server.stop()
	fresh := r.moved("new host")
	fresh.playpen("init", "--from", "before").exits(0).says("open may have run an unconfined job")
	for _, m := range decode[[]map[string]any](fresh.playpen("machines", "--json").exits(0)) {
		if (m["named_only"] == true) != (m["name"] == "open") {
			t.Errorf("after the restore there is %v", m)
		}
	}
}

func TestADamagedHostDoesNotReplaceItsBackup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	const script = "#!/bin/sh\necho hello\n"
	r.playpen("publish", r.write("hello.sh", script)).exits(0)
	r.playpen("backup", r.write("good", "")).exits(0)
	good := r.read("good")
	check(t, syscall.Mkfifo(r.path("pipe"), 0o600))
	r.playpen("backup", "pipe").fails().says("playpen backup - |")

	blob := r.home.Share().Blobs().Path(storage.RefOf([]byte(script)).Digest)
	check(t, os.Remove(blob))
	r.write(blob, strings.ToUpper(script))
	r.playpen("backup", "good").fails().says("is damaged", "doctor --deep")
	check(t, os.Remove(filepath.Join(string(r.home.Keys()), "signing.key")))
	r.playpen("backup", "good").fails().says("would lack a key")
	if r.read("good") != good {
		t.Error("the good backup has changed")
	}
}
