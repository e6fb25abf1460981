//go:build linux && integration

package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"playpen/internal/cli/home"
	"playpen/storage/share"
)

func (r *rig) withPassword(password, program string, args ...string) *process {
	cmd := r.command(program, args...)
	cmd.Env = append(cmd.Env, "COSIGN_PASSWORD="+password)
	return start(r.t, cmd)
}

// atKeyboard starts playpen on a terminal of its own, which shows on the process's stdout.
func (r *rig) atKeyboard(args ...string) (_ *process, keyboard *os.File, echoes func() bool) {
	keyboard = must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))(r.t)
	fd := int(keyboard.Fd())
	check(r.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	tty := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetInt(fd, unix.TIOCGPTN))(r.t)),
		os.O_RDWR|syscall.O_NOCTTY, 0))(r.t)
	r.t.Cleanup(func() { tty.Close(); keyboard.Close() })
	cmd := r.command("playpen", args...)
	cmd.Stdin, cmd.Stderr, cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = tty, tty, true, true
	p := start(r.t, cmd)
	go func() { _, _ = io.Copy(&p.stdout, keyboard) }()
	return p, keyboard, func() bool { return must(unix.IoctlGetTermios(fd, unix.TCGETS))(r.t).Lflag&unix.ECHO != 0 }
}

func TestCosignKeyWithAPassword(t *testing.T) {
	t.Parallel()
	const password = "correct horse é"
	r, serve := served(t)
	m := r.join("laptop").start()
	old := must(r.home.Keys().PublicKey(home.SigningKey))(t)
	r.withPassword(password, "cosign", "generate-key-pair").exits(0)
	r.write("cosign.key", "\ufeff"+strings.ReplaceAll(r.read("cosign.key"), "\n", "\r\n"))
	serve.stop()
	r.playpen("keys", "rotate", "--key", "cosign.key").exits(1).says("needs a password")
	r.withPassword(password, "playpen", "keys", "rotate", "--key", "cosign.key").exits(0)
	if r.read(r.keyFile("signing.pub")) != r.read("cosign.pub") ||
		!strings.Contains(r.read(r.keyFile("signing.key")), "ENCRYPTED") {
		t.Fatal("the key is another, or is stored in the clear")
	}
	serve = r.serve() // With no password.

	r.write("s.sh", honest)
	r.withPassword(password, "playpen", "run", "s.sh").exits(0).prints("executed\n")
	r.playpen("verify", "last").exits(0)
	r.withPassword("wrong", "playpen", "run", "s.sh").exits(125).says("$COSIGN_PASSWORD does not open")
	got := decode[report](r.playpen("run", "--json", "s.sh").exits(125))
	if !strings.Contains(got.Error, "no terminal to ask on; set $COSIGN_PASSWORD") {
		t.Errorf("%+v", got)
	}
	r.playpen("mcp").exits(1).says("needs a password", "$COSIGN_PASSWORD")

	p, keyboard, echoes := r.atKeyboard("publish", "s.sh")
	for i, typed := range []string{"wrong", password} {
		eventually(t, "it asks", func() bool { return strings.Count(p.stdout.String(), "Password of") > i && !echoes() })
		fmt.Fprintln(keyboard, typed)
	}
	if strings.Contains(p.exits(0).stdout.String(), "horse") || !echoes() {
		t.Errorf("the terminal shows %q, or has no echo", &p.stdout)
	}
	p, keyboard, echoes = r.atKeyboard("publish", "s.sh")
	eventually(t, "it asks", func() bool { return !echoes() })
	fmt.Fprint(keyboard, "\x03")
	if p.exits(130); !echoes() {
		t.Error("an interrupt left the echo off")
	}
	m.do("run", "s.sh").exits(0).prints("executed\n")

	verify := func(key, predicate string, kind share.Kind, name, file string) {
		bundle := r.home.Share().Blobs().Path(must(r.home.Share().Lookup(kind, share.Name{Base: name}))(t).Bundle.Digest)
		r.start("unshare", "--net", "cosign", "verify-blob-attestation", "--key", key, "--insecure-ignore-tlog",
			"--type", "urn:playpen:"+predicate+":v1", "--bundle", bundle, file).exits(0)
	}
	verify("cosign.pub", "script", share.Scripts, "s.sh", "s.sh")
	verify(r.home.Keys().RetiredKeyFile(old), "rotation", share.Rotations, old.ID(), "cosign.pub")

	serve.stop()
	r.withPassword(password, "playpen", "keys", "rotate").exits(0).says("the new one has no password")
}

func TestPackagesOutlastGCARotationAndTheCachesBound(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop")
	r.write(m.home.ConfigFile(), "cache_size = 0\njobs = 2\n")
	m.start()
	r.addWheels("--platform", foreign, r.wheel("app", "1.0")).exits(0)
	r.addBusybox("box", "true")
	const look = "head -n1 /playpen/wheels/site-packages/app.py"
	unpacked := func() int { return len(must(fs.Glob(os.DirFS(string(m.home)), "packages/*/*/*"))(t)) }
	r.gc("--older-than", "0")
	long := r.sh("echo started; busybox sleep 600", "--container", "box").shows("started")

	serve.stop()
	r.playpen("keys", "rotate").exits(0)
	r.gc("--older-than", "0")
	r.serve()
	r.sh(look, "--container", "box").exits(0).prints("version = '1.0'\n")
	eventually(t, "the cache is trimmed", func() bool { return len(must(os.ReadDir(string(m.home)+"/cache"))(t)) == 0 })
	if unpacked() != 2 {
		t.Error("a package was taken from under a running job")
	}
	long.signal(os.Interrupt)
	long.exits(130)
	eventually(t, "the packages are trimmed", func() bool { return unpacked() == 0 })

	r.playpen("reproduce", "last").exits(0)
	r.playpen("containers", "remove", "box").exits(0)
	r.playpen("reproduce", "last").exits(2).says("playpen containers add")
}
