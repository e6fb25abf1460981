//go:build linux && integration

package e2e

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
)

// TestShellsComplete presses Tab in the real shells.
func TestShellsComplete(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.programs = bin + ":"
	r.write("greeting.sh", "echo hello-$((6 * 7))")
	for shell, setup := range map[string]string{
		"bash --norc":      `eval "$(playpen completion bash)"`,
		"zsh -f":           `autoload compinit; compinit -u -D; eval "$(playpen completion zsh)"`,
		"fish --no-config": `playpen completion fish | source`,
	} {
		words := strings.Fields(shell)
		master, terminal := newTerminal(t)
		cmd := r.command(words[0], words[1:]...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = terminal, terminal, terminal, append(cmd.Env, "TERM=xterm",
			"LANG=C.UTF-8")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		p := start(t, cmd)
		terminal.Close()
		t.Cleanup(p.kill)
		go func(from *os.File) { _, _ = io.Copy(&p.stdout, from) }(master)
		for _, step := range [][2]string{
			{setup + "; printf 'set-%s\\n' up", "set-up"},
			{"playpen run --wai\t1m --on lap\tgree\t", "hello-42"},
			{"playpen sho\tla\t--js\t", `"machine": "laptop"`},
		} {
			must(io.WriteString(master, step[0]+"\r"))(t)
			p.shows(step[1])
		}
		p.kill()
	}
}
