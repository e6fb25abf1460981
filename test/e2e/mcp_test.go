//go:build linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/signing"
)

// The tools are tested with the official Python client, in python/tests.

// mcpRunning starts `playpen mcp` and has it run a shell script. It returns the server's stdin too.
func (r *rig) mcpRunning(script string, flags ...string) (*process, io.WriteCloser) {
	r.t.Helper()
	cmd := r.command("playpen", append([]string{"mcp"}, flags...)...)
	check(r.t, os.MkdirAll(r.path("tmp"), 0o755))
	cmd.Env = append(cmd.Env, "TMPDIR="+r.path("tmp"))
	stdin := must(cmd.StdinPipe())(r.t)
	p := start(r.t, cmd)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	p.shows("serverInfo")
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_code","arguments":{"language":"sh","code":%q}}}`+"\n", script)
	return p, stdin
}

func TestMCPLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	for _, bySignal := range []bool{false, true} {
		n := aeon()
		p, stdin := r.mcpRunning("sleep " + n)
		eventually(t, "the job runs", func() bool { return running(n) })
		if bySignal {
			p.signal(syscall.SIGTERM)
		} else {
			stdin.Close()
		}
		p.exits(0)
		if state := r.show("last").State; state != "cancelled" || running(n) {
			t.Errorf("the run is %s", state)
		}
		r.playpen("workspaces", "--json").prints("[]\n")
		if left := must(filepath.Glob(r.path("tmp/*")))(t); len(left) > 0 {
			t.Errorf("left %q", left)
		}
	}
}

func TestMCPLocalNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	p, stdin := newRig(t).mcpRunning("echo $((6*7))", "--local")
	p.shows(`succeeded, exit code 0\n42\n`)
	stdin.Close()
	p.exits(0)
}

func TestMCPRefusesABadPolicyAtOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.playpen("mcp").exits(1).says("playpen init")
	r.playpen("mcp", "--local", "--files-from", ".").exits(1).says("holds the host's keys")
	r.init()
	check(t, os.Symlink(string(r.home), r.path("link")))
	for _, dir := range []string{".", "/", "host", "link", "link/keys", "link/new"} {
		r.playpen("mcp", "--files-from", dir).exits(1).says("holds the host's keys")
		r.playpen("mcp", "--from", dir).exits(1).says("holds the host's keys")
		r.playpen("mcp", "--out", dir).exits(1).says("holds the host's keys")
	}
	r.playpen("mcp", "--files-from", "nope").exits(1).says("name a folder that exists")
	r.playpen("mcp", "--files-from", "").exits(1).says("is empty")
	r.playpen("mcp", "--from", "nope").exits(1).says("there is no folder nope")
	r.playpen("mcp", "--from", "").fails().says("--from")
	r.playpen("mcp", "--workspace", "../a").exits(1).says("--workspace")
	r.playpen("mcp", "--on", "nope").exits(1).says(`no machine named "nope"`)
	r.playpen("mcp", "--timeout", "0").exits(1).says("more than 0")
	r.playpen("mcp", "--unconfined").exits(2).says("not known")
}

func TestMCPKeepsTheWorkspaceOfAFolder(t *testing.T) {
	t.Parallel()
	r, n := newRig(t), aeon()
	r.write("shop/price", "1\n")
	p, stdin := r.mcpRunning("echo 2 >price; sleep "+n+" &", "--local", "--from", "shop", "--workspace", "fix")
	p.says("`playpen apply fix`").shows("succeeded")
	eventually(t, "its process runs", func() bool { return running(n) })
	stdin.Close()
	if p.exits(0); running(n) {
		t.Error("its process lives on")
	}
	if r.playpen("apply", "--yes", "fix").exits(0); r.read("shop/price") != "2\n" {
		t.Error("the change was not applied")
	}
}

func TestMCPGivesAnEarlierRunnerAPlainJobAndSaysSo(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		f.serve()
		f.playpen("cancel", f.Queued).exits(0)
		host := f.connectEarlierRunner()
		p, stdin := f.mcpRunning("dirname $0")
		var offer frame
		for offer.Message["op"] != "offer" {
			offer = must(readFrame(host))(t)
		}
		id := offer.Message["run"].(string)
		l := must(ledger.Open(f.home.Ledger()))(t)
		defer l.Close()
		keys := must(f.home.Keys().SigningKeys())(t)
		signed := must(signing.Verify[job.Job](must(l.Runs.Bundle(id))(t), keys...))(t).Predicate()
		if signed.Live != (job.Live{}) || signed.Entry.Path != job.UnnamedShellBlock {
			t.Errorf("it was offered %+v", signed)
		}
		f.playpen("cancel", id).exits(0)
		p.shows("cannot be live, as the runner on laptop is of an earlier release")
		stdin.Close()
		p.exits(0)
	})
}
