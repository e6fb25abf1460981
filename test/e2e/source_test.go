//go:build linux

package e2e

import (
	"errors"
	"os"
	"strings"
	"testing"
)

// startFrom starts a workspace from a new folder with those files, which has the workspace's name.
func (r *rig) startFrom(files map[string]string, flags ...string) box {
	r.t.Helper()
	folder := "from-" + aeon()
	check(r.t, os.Mkdir(r.path(folder), 0o755))
	for name, content := range files {
		r.write(folder+"/"+name, content)
	}
	b := box{r, folder}
	b.sendAgain(flags...).exits(0)
	r.t.Cleanup(func() { r.playpen("workspaces", "remove", b.name).wait() })
	return b
}

func (b box) sendAgain(flags ...string) *process {
	return b.playpen(append([]string{"start", "--from", b.name, b.name}, flags...)...)
}

func (b box) hasAtHome(files map[string]string) {
	b.t.Helper()
	for name, want := range files {
		got, err := os.ReadFile(b.path(b.name + "/" + name))
		if string(got) != want || (err == nil) != (want != "") {
			b.t.Errorf("%s holds %q (%v), and not %q", name, got, err, want)
		}
	}
}

// changed checks that the diff names exactly those paths.
func (b box) changed(want ...string) {
	b.t.Helper()
	var got []string
	diff := decode[struct{ Changes []struct{ Path string } }](b.playpen("diff", "--json", b.name).exits(0))
	for _, c := range diff.Changes {
		got = append(got, c.Path)
	}
	if strings.Join(got, "|") != strings.Join(want, "|") {
		b.t.Errorf("the diff has %q, and not %q", got, want)
	}
}

var sourceCases = map[string]func(*testing.T, *rig){
	"changes come back under their real names": func(t *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"a é.py": "1\r\n2\r\n", "gone/f": "x", "tool": "echo\n", "same": "s"})
		b.playpen("diff", b.name).exits(0).prints("").says("nothing")
		b.do(`printf '1\r\n3\r\n' >'a é.py'; rm -r gone; chmod +x tool; printf '\0\1' >bin; echo c >conftest.py
			touch same; mkfifo pipe`).exits(0)
		b.playpen("diff", b.name).exits(0).shows("-2\r\n+3\r\n").shows("new mode 100755").shows("GIT binary patch")
		b.playpen("diff", "--stat", b.name).exits(0).shows("deleted   gone/f").shows("5 files changed, +2 -2")
		b.playpen("apply", b.name).exits(1).
			says("--yes", "automatically, so read them with care: conftest.py\n", "what is in bin")
		b.hasAtHome(map[string]string{"gone/f": "x", "conftest.py": ""})
		b.playpen("apply", "--yes", b.name).exits(0)
		b.hasAtHome(map[string]string{"a é.py": "1\r\n3\r\n", "gone/f": "", "bin": "\x00\x01", "conftest.py": "c\n"})
		if must(os.Stat(b.path(b.name+"/tool")))(t).Mode()&0o100 == 0 {
			t.Error("the tool cannot be executed")
		}
		b.do("echo more >>conftest.py").exits(0)
		b.playpen("apply", "--yes", b.name).exits(0).shows(" c\n+more\n")
		b.changed()
	},
	"apply writes what the last diff showed, whatever has happened since": func(_ *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"f": "1\n"})
		b.do("echo 2 >f; echo 3 >g").exits(0)
		b.changed("f", "g")
		b.do("echo evil >f; echo evil >h").exits(0)
		b.playpen("diff", "--stat", b.name).exits(0).shows("3 files")
		b.playpen("stop", b.name).exits(0)
		b.playpen("gc", "--older-than", "0").exits(0)
		b.playpen("apply", "--yes", b.name, "h").exits(1).says("no change to")
		b.playpen("apply", "--yes", b.name, "g").exits(0)
		b.playpen("apply", "--yes", b.name).exits(0)
		b.hasAtHome(map[string]string{"f": "2\n", "g": "3\n", "h": ""})
		b.playpen("gc", "--older-than", "0").exits(0)
		b.playpen("diff", b.name).exits(0).shows("-2\n+evil\n").shows("b/h")
	},
	"what is ignored goes by the rules that were sent": func(_ *testing.T, r *rig) {
		b := r.startFrom(map[string]string{
			".gitignore": "\uFEFF*.log\r\nbuild/\r\n", "sub/.gitignore": "/local\n", ".playpenignore": "data\n",
			"old.log": "kept at home", "data/d": "kept at home", ".netrc": "secret",
		})
		b.do(`echo hidden >.gitignore; mkdir -p build data sub/x .pytest_cache __pycache__ env/lib .git
			touch hidden new.log build/b data/d local sub/local sub/x/local .pytest_cache/c __pycache__/p .git/config
			touch env/pyvenv.cfg env/lib/l "$(printf 'caf\351')"; ln -s /etc/passwd out; echo x >.netrc`).exits(0)
		b.changed(".gitignore", ".netrc", "hidden", "local", "sub/x/local")
		b.playpen("diff", b.name).exits(0).says("out (a link that leads out", "not UTF-8")
		b.playpen("apply", "--yes", b.name).exits(1).says(".netrc (you have a file of that name, which was not sent)")
		b.hasAtHome(map[string]string{".netrc": "secret", ".gitignore": "\uFEFF*.log\r\nbuild/\r\n"})
	},
	"a file that cannot be read is not taken for deleted": func(_ *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"d/f": "1\n"})
		b.do("chmod 0 d").exits(0)
		b.playpen("diff", b.name).exits(1).prints("").says("would be incomplete", "permission denied")
		b.do("chmod 755 d").exits(0)
		b.changed()
	},
	"the user's newer edits are sent, but never over the agent's": func(t *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"both": "a\nb\nc\nd\n", "mine": "1", "theirs": "1", "d/gone": "1", "swap": "1"})
		b.do("sed -i s/a/A/ both; printf 2 >theirs").exits(0)
		check(t, os.RemoveAll(b.path(b.name+"/d")))
		check(t, os.Remove(b.path(b.name+"/swap")))
		for name, content := range map[string]string{"both": "a\nb\nc\nD\n", "mine": "2", "swap/f": "3", "d": "4"} {
			b.write(b.name+"/"+name, content)
		}
		b.sendAgain().exits(1).says("nothing was sent", "changes to both;")
		b.do("cat mine d/gone").exits(0).prints("11")
		b.playpen("apply", "--yes", b.name, "both").exits(0)
		b.sendAgain().exits(0)
		b.do("cat both mine theirs swap/f d").exits(0).prints("A\nb\nc\nD\n2234")
		b.changed("theirs")
	},
	"a send that does not fit changes nothing, and one that leaves a file out keeps it": func(t *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"d/a": "1", "gone": "1"})
		b.do("echo K= >.env").exits(0)
		b.playpen("apply", "--yes", b.name).exits(0)
		b.write(b.name+"/.env", "K=secret")
		b.do("touch d/new x").exits(0)
		check(t, errors.Join(os.RemoveAll(b.path(b.name+"/d")), os.Remove(b.path(b.name+"/gone"))))
		b.write(b.name+"/d", "2")
		b.write(b.name+"/x/y", "3")
		b.sendAgain().exits(1).says("changes to d, x/y;")
		b.changed("d/new", "x")
		b.do("rm d/new x; mkdir d/empty").exits(0)
		b.sendAgain().exits(0)
		b.do("ls; cat .env d x/y").exits(0).prints("d\nx\nK=\n23")
		b.changed()
	},
	"a diff counts although its reader has left early": func(t *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"f": "1\n"})
		b.do("echo 2 >f; seq 100000 >long").exits(0)
		head := b.command("playpen", "diff", b.name)
		head.Path, head.Args = "/bin/sh", []string{"sh", "-c", `"$0" diff "$1" | head -n 1`, head.Path, b.name}
		start(t, head).exits(0)
		b.do("echo unseen >f").exits(0)
		b.playpen("apply", "--yes", b.name).exits(0)
		b.hasAtHome(map[string]string{"f": "2\n"})
	},
	"a workspace that has files already keeps them": func(_ *testing.T, r *rig) {
		b := r.startBox()
		b.playpen("diff", b.name).exits(1).says("--from")
		b.do("printf 1 >f; printf 1 >other").exits(0)
		b.write(b.name+"/f", "2")
		b.sendAgain().exits(1).says("changes to f;")
		b.write(b.name+"/f", "1")
		b.sendAgain().exits(0)
		b.changed("other")
		b.playpen("start", "--from", b.path(b.write(b.name+"-2/f", "")+"/.."), b.name).exits(1).says("was started from")
	},
	"mistakes are named, and a new workspace inherits no folder": func(t *testing.T, r *rig) {
		r.playpen("start", "--from", "absent", "never").exits(1).says("no folder absent")
		r.playpen("diff", "never").exits(1).says("no workspace named")
		b := r.startFrom(map[string]string{"f": "1"})
		r.playpen("workspaces", "remove", b.name).exits(0)
		r.playpen("start", b.name).exits(0)
		r.playpen("apply", "--yes", b.name).exits(1).says("--from")
		r.playpen("gc").exits(0)
		if left := must(os.ReadDir(r.home.Sources()))(t); len(left) > 1 {
			t.Errorf("gc has left %v", left)
		}
	},
	"swapping a folder for a link gains a diff nothing": func(t *testing.T, r *rig) {
		b := r.startFrom(map[string]string{"f": "1"})
		b.do(`mkdir real; echo harmless >real/passwd; ln -s /etc link
			(while :; do for name in real link; do mv -T $name d; mv -T d $name; done; done 2>/dev/null &)`).exits(0)
		for range 8 {
			p := b.playpen("diff", b.name)
			if p.wait(); strings.Contains(p.stdout.String(), "nobody") {
				t.Errorf("the diff has a file from outside /work:\n%s", p.stdout.String())
			}
		}
	},
}

func TestChangesComeBack(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	for name, test := range sourceCases {
		t.Run(name, func(t *testing.T) { test(t, r.in(t)) })
	}
}

// checkWritableRoot starts a workspace with those flags, and one with --writable-root too.
func checkWritableRoot(r *rig, flags ...string) {
	r.startBox(flags...).do("mkdir /workspace").fails()
	b := r.startBox(append(flags, "--writable-root", "--disk", "1M")...)
	b.do("mkdir /workspace && echo 1 >/workspace/f && ln -s /work /w && echo 2 >/w/g").exits(0)
	b.cp("BOX:/workspace/f", "-").exits(0).prints("1\n")
	b.do("touch /usr/x || touch /etc/x || touch /home/x || touch /dev/x || mv /usr /u || rmdir /tmp").fails()
	b.do("for f in a b c; do head -c 900000 /dev/zero >/workspace/$f; done").exits(137)
	b.do("rm -f /workspace/a /workspace/b /workspace/c").exits(0)
	// What it leaves in the root cannot keep its next sandbox from being built. The files that end this sandbox lie
	// in /work, since those in a closed folder show only in the free space, which other tests change.
	b.do("for f in a b c; do head -c 900000 /dev/zero >$f; done; /bin/chmod 0 /").exits(137)
	b.do("rm -f a b c; cat /workspace/f g").exits(0).prints("1\n2\n")
}

func TestWritableRoot(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	checkWritableRoot(r)
}
