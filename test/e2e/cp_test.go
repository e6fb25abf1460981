//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
)

func (b box) cp(source, dest string) *process {
	b.t.Helper()
	return b.playpen("cp", strings.Replace(source, "BOX", b.name, 1), strings.Replace(dest, "BOX", b.name, 1))
}

// copyCases hold wherever a workspace is live, confined or not.
var copyCases = map[string]func(*testing.T, box){
	"a file lands under the name that the user gives": func(t *testing.T, b box) {
		content := "\uFEFFa\r\n\x00\xff"
		b.write("up/Résumé 1.txt", content)
		b.cp("up/Résumé 1.txt", "BOX:").exits(0)
		b.cp("up/Résumé 1.txt", "BOX:new/folder/").exits(0)
		b.cp("up/Résumé 1.txt", "BOX:deep/.envrc").exits(0)
		b.do("find . -type f | sort; chmod +x deep/.envrc").exits(0).
			prints("./Résumé 1.txt\n./deep/.envrc\n./new/folder/Résumé 1.txt\n")
		b.write("down/conftest.py", "old")
		for source, dest := range map[string]string{"down": "down/.envrc", "down/conftest.py": "down/conftest.py"} {
			b.cp("BOX:deep/.envrc", source).exits(0)
			if b.read(dest) != content || must(os.Stat(b.path(dest)))(t).Mode()&0o111 != 0 {
				t.Errorf("%s differs, or can be executed", dest)
			}
		}
	},
	"a link of the user's is written through, and ~ is the workspace's home": func(t *testing.T, b box) {
		b.cp(b.write("new", "new"), "BOX:~/f").exits(0)
		b.do("cat ~/f; ls").exits(0).prints("new")
		check(t, os.Symlink(b.write(b.name+"-target", "longer and old"), b.path(b.name)))
		b.cp("BOX:~/f", b.name).exits(0)
		if got := b.read(b.name + "-target"); got != "new" {
			t.Errorf("the link's target holds %q", got)
		}
	},
	"a pipe goes in and out": func(t *testing.T, b box) {
		cmd := b.command("playpen", "cp", "-", b.name+":piped")
		cmd.Stdin = strings.NewReader("data")
		start(t, cmd).exits(0)
		b.cp("BOX:piped", "-").exits(0).prints("data")
		b.cp("-", "BOX:empty").exits(0)
		b.cp("BOX:empty", "-").exits(0).prints("")
		b.cp("-", "BOX:").exits(1).says("name the file")
		b.cp("BOX:", "-").exits(1).says("is a folder")
	},
	"a folder goes in by the rules of run, and comes out by those for outputs": func(t *testing.T, b box) {
		top := b.name + "-src"
		b.write(top+"/lib/a.py", "a")
		b.write(top+"/.netrc", "secret")
		check(t, os.Chmod(b.path(b.write(top+"/tool", "#!/bin/sh\necho ran")), 0o755))
		check(t, os.Symlink("lib/a.py", b.path(top+"/link")))
		b.cp(top, "BOX:").exits(0).says(".netrc")
		b.cp(top, "BOX:renamed").exits(0)
		b.cp(top+"/.", "BOX:").exits(0)
		b.do("for d in . renamed " + top + "; do $d/tool; cat $d/link; ls $d/.netrc; done 2>/dev/null; true").
			exits(0).prints("ran\naran\naran\na")
		b.do("mkdir -p out/node_modules empty; echo 1 >out/.envrc; echo 2 >out/node_modules/m; ln -s /etc/passwd out/l").
			exits(0)
		b.cp("BOX:out", top).exits(0).says("renamed .envrc", "skipped l")
		if b.read(top+"/out/%2Eenvrc") != "1\n" || b.read(top+"/out/%6Eode_modules/m") != "2\n" {
			t.Error("the files differ")
		}
		b.cp("BOX:empty", top+"/made").exits(0)
		must(os.ReadDir(b.path(top + "/made")))(t)
		b.write(top+"/out/%2Eenvrc", "the user's own")
		b.cp("BOX:out", top).exits(1).says("in the way")
	},
	"what is no file gets a specific error": func(t *testing.T, b box) {
		b.do("mkfifo pipe; mkdir d; mkfifo d/pipe").exits(0)
		for path, says := range map[string]string{
			"pipe": "named pipe", "/dev/zero": "device", "absent": "no such file", "/proc/1/environ": "cannot copy",
			"/proc/cpuinfo": "cat",
		} {
			b.cp("BOX:"+path, "got").exits(1).says(says)
		}
		if _, err := os.Lstat(b.path("got")); err == nil {
			t.Error("a failed copy left a file")
		}
		b.cp("BOX:d", b.name).exits(0).says("named pipe")
		b.cp("absent", "BOX:").exits(1).says("does not exist")
		b.cp("a", "b").exits(2).says("NAME:PATH")
		b.cp("nowhere:a", "b").exits(1).says("no workspace named")
	},
	"a file that grows comes as it was read": func(t *testing.T, b box) {
		b.do("echo line >log; (while echo line; do :; done >>log &)").exits(0)
		for range 3 {
			got := b.cp("BOX:log", "-").line()
			if got == "" || strings.Trim(got, "line\n") != "" {
				t.Errorf("it holds %.40q", got)
			}
			b.playpen("verify", "last").exits(0)
		}
		b.playpen("verify", b.result("sleep 0.05", "--collect", "log").ID).exits(0)
	},
}

// confinedCopyCases need a sandbox, on the machine whose folder is m.
func confinedCopyCases(m *machine) map[string]func(*testing.T, box) {
	return map[string]func(*testing.T, box){
		"a copy reaches what the job does, and no more": func(_ *testing.T, b box) {
			b.write("f", "data")
			b.do("ln -s /tmp temp; mkdir closed; echo x >closed/x; chmod 0 closed").exits(0)
			b.cp("f", "BOX:temp/").exits(0)
			b.cp("f", "BOX:/home/playpen/g").exits(0)
			b.do("cat /tmp/f ~/g; echo more >>/tmp/f").exits(0).prints("datadata")
			b.cp("BOX:/tmp/f", "-").exits(0).prints("datamore\n")
			b.cp("BOX:/etc/hostname", "-").exits(0).prints("playpen\n")
			b.cp("f", "BOX:/usr/f").exits(1).says("read-only")
			b.cp("BOX:closed/x", "-").exits(1).says("permission denied")
			b.cp("BOX:"+m.home.Identity(), "-").exits(1).says("no such file")
			b.cp("BOX:../../../../../../.."+m.home.Identity(), "-").exits(1).says("no such file")
			b.cp("BOX:/proc/1/exe", "-").exits(1).prints("")
		},
		"swapping a folder for a link gains nothing": func(t *testing.T, b box) {
			identity := b.read(m.home.Identity())
			b.do(`mkdir real; echo harmless >real/identity.json; ln -s "$HOME_OF_RUNNER" link; mkfifo pipe
				(while :; do for name in real link pipe; do mv -T $name d; mv -T d $name || rm -r d; done; done 2>/dev/null &)`,
				"--env", "HOME_OF_RUNNER="+string(m.home)).exits(0)
			b.write("planted/d/planted", "x")
			for range 8 {
				b.cp("BOX:d/identity.json", "swapped/").wait()
				b.cp("BOX:.", "swapped/"+job.NewID()).wait()
				b.do("touch */identity.json; true", "--collect", "*", "--out", "swapped/"+job.NewID()).wait()
				b.cp("planted/.", "BOX:").wait()
			}
			seen := 0
			check(t, filepath.WalkDir(b.path("swapped"), func(path string, e os.DirEntry, err error) error {
				if err == nil && e.Name() == "identity.json" {
					seen++
					if b.read(path) != "harmless\n" {
						t.Errorf("%s came from outside", path)
					}
				}
				return err
			}))
			_, planted := os.Lstat(filepath.Join(string(m.home), "planted"))
			if seen == 0 || planted == nil || b.read(m.home.Identity()) != identity {
				t.Errorf("%d copies were made, or the runner's folder was written", seen)
			}
		},
		"a workspace that is not live is copied to and from": func(_ *testing.T, b box) {
			b.playpen("stop", b.name).exits(0)
			b.cp(b.write("f", "data"), "BOX:").exits(0)
			b.sh("cat f; echo more >>f", "--workspace", b.name).exits(0).prints("data")
			b.cp("BOX:f", "-").exits(0).prints("datamore\n")
			b.cp("f", "BOX:/tmp/f").exits(1).says("playpen start")
		},
	}
}

func TestCopies(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	runInBoxes(t, r, copyCases)
	runInBoxes(t, r, confinedCopyCases(m))
}
