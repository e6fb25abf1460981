//go:build linux && integration

package e2e

import (
	"os"
	"os/exec"
	"testing"
)

func TestARepositoryIsOneInTheWorkspaceToo(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	b := box{r, "shop"}
	atHome := func(script string) {
		t.Helper()
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = r.path("shop"), append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
		start(t, cmd).exits(0)
	}
	r.write("shop/.gitignore", "*.log\n")
	atHome(`git init -q; git remote add origin https://token@example.invalid/r; echo secret >.git/hooks/pre-push
		echo 1 >'a é.py'; echo 1 >tracked.log; echo 1 >ignored.log; echo 1 >gone; git add -f 'a é.py' tracked.log gone`)
	b.sendAgain().exits(0)
	b.do("git rev-list --count HEAD; git status --short; git remote; git ls-files -z; test ! -e .git/hooks/pre-push").
		exits(0).prints("1\n.gitignore\x00a é.py\x00gone\x00tracked.log\x00")
	b.do("echo 2 >tracked.log; git commit -qam mine; echo staged >s; git add s").exits(0)

	atHome("echo 3 >'a é.py'; rm gone")
	b.sendAgain().exits(0)
	b.do("git rev-list --count HEAD; git status --short").exits(0).prints("3\nA  s\n")
	r.write("patch", b.playpen("diff", "shop").exits(0).stdout.String())
	atHome("git apply ../patch; test $(cat tracked.log) = 2; test -f s")
	b.playpen("apply", "--yes", "shop").exits(0)
	b.changed()

	// A folder within the repository goes by all of its rules, unless it is ignored there as a whole.
	atHome(`mkdir -p a/b ignored; echo /a/b/secret >>.git/info/exclude; printf 'ignored/\n' >>.gitignore
		echo b/local >a/.gitignore; touch a/b/secret a/b/local a/b/x.log a/b/kept ignored/x.log`)
	b.name = "part"
	r.playpen("start", "--from", "shop/a/b", "part").exits(0).says("secret")
	b.do("ls; touch new new.log").exits(0).prints("kept\n")
	b.changed("new")
	r.playpen("start", "--from", "shop/ignored", "apart").exits(0)
	r.playpen("exec", "apart", "ls").exits(0).prints("x.log\n")
}
