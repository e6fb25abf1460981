//go:build linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// inShell runs a command line in which playpen is the program under test.
func (r *rig) inShell(line string) *process {
	r.t.Helper()
	return r.start("sh", "-c", `PATH="$0:$PATH"; `+line, bin)
}

func TestWorkspaceDatesChangedFilesAndLeavesTheOthers(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	// The rule of make, and the key of Python's bytecode cache.
	r.write("p/main.sh", `#!/bin/sh
		if [ ! -e out ] || [ -n "$(find in -newer out)" ]; then cp in out; printf 'made '; fi; cat out
		stat -c '%y' same >&2; stat -c 'key %Y %s' in >&2`)
	r.write("p/same", "x")
	var times, keys []string
	for _, step := range [][2]string{{"1", "made 1"}, {"2", "made 2"}, {"3", "made 3"}, {"3", "3"}} {
		r.write("p/in", step[0])
		got := decode[report](r.playpen("run", "--json", "--workspace", "w", "p").exits(0))
		if got.Stdout != step[1] {
			t.Errorf("with an input of %s it printed %q", step[0], got.Stdout)
		}
		modified, key, _ := strings.Cut(got.Stderr, "\n")
		times, keys = append(times, modified), append(keys, key)
	}
	if len(slices.Compact(times)) != 1 || len(slices.Compact(keys)) != 3 {
		t.Errorf("the unchanged file had the times %q, and the changed one %q", times, keys)
	}
}

func TestAnEditIsNewerThanAStaleProductThatComesWithIt(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("p/main.sh", `[ -z "$(find in -newer out)" ] || cp in out; cat out`)
	r.write("p/out", "1")
	for _, input := range []string{"1", "22", "333", "4444"} {
		r.write("p/in", input)
		r.playpen("run", "--workspace", "w", "p").exits(0).prints(input)
	}
}

func TestDroppedOutputsFailTheCommand(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	const tooMuch = "truncate -s 5G big; echo kept >small"
	r.sh(tooMuch).exits(125).says("not all outputs came back", "big")
	if r.read("playpen-out/last/small") != "kept\n" || !strings.Contains(r.show("last").Error, "not all outputs") {
		t.Errorf("%+v", r.show("last"))
	}
	r.sh(tooMuch + "; exit 3").exits(3).says("not all outputs came back")
	r.playpen("publish", r.write("s.sh", tooMuch)).exits(0)
	m.do("run", "s.sh").exits(125).says("not all outputs came back")

	const links = "seq 1100 | sed 's,^,/,' | xargs ln -s -t .; "
	r.sh(links).exits(0)
	r.sh(links + "truncate -s 5G zzz").exits(125).says("starting with zzz")

	const deep = "for i in $(seq 70); do mkdir d; cd d; done; echo >far"
	r.sh(deep, "--workspace", "w").exits(125).says("64 levels")
	r.sh("true", "--workspace", "w").exits(0)
}

func TestToolFoldersAreCollectedOnlyByName(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	const script = `for d in env/lib node_modules sub/.git .pytest_cache results; do mkdir -p $d; echo >$d/f; done
		echo >env/pyvenv.cfg; echo >env/result; truncate -s 5G node_modules/big`
	for collect, want := range map[string]string{
		"*":                            "env/result results/f",
		"* .gitignore environment.yml": "env/result results/f",
		"env/lib .git":                 "env/lib/f sub/%2Egit/f",
	} {
		flags := []string{"--json"}
		for glob := range strings.FieldsSeq(collect) {
			flags = append(flags, "--collect", glob)
		}
		if got := decode[report](r.sh(script, flags...).exits(0)); strings.Join(got.paths(), " ") != want {
			t.Errorf("%s collects %q", collect, got.paths())
		}
	}
}

func TestCutStdoutFailsOnlyWhereItIsKept(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("out.sh", "head -c 65M /dev/zero")
	r.inShell("playpen run out.sh >file").exits(125).says("stdout is incomplete")
	r.inShell("playpen logs last >file").exits(1).says("stdout is incomplete")
	r.inShell("playpen logs last >/dev/null").exits(0)
	r.write("err.sh", "echo whole; head -c 65M /dev/zero >&2")
	r.inShell("playpen run err.sh 2>/dev/null").exits(0).prints("whole\n")
}

func TestMergeKeepsTheOrder(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	const script = "for i in $(seq 50); do echo o; echo e >&2; done"
	// Each may meet the sandbox that the one before had built ahead.
	for _, merge := range []bool{false, true, true, false} {
		want := report{Stdout: strings.Repeat("o\n", 50), Stderr: strings.Repeat("e\n", 50)}
		if merge {
			want = report{Stdout: strings.Repeat("o\ne\n", 50)}
		}
		got := decode[report](r.sh(script, "--json", fmt.Sprint("--merge=", merge)).exits(0))
		if got.Stdout != want.Stdout || got.Stderr != want.Stderr {
			t.Errorf("merge is %t: %+v", merge, got)
		}
	}
}

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.playpen("publish", r.write("s.sh", "echo hello")).exits(0)
	for line, status := range map[string]int{
		"run --json s.sh": 125, "run s.sh": 125, "runs --json": 1, "--help": 1, "completion bash": 1,
	} {
		r.inShell("playpen " + line + " >/dev/full").exits(status).says("no space left")
	}
}

func TestLastIsNeverAnEarlierRunsOutputs(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	for _, flags := range [][]string{{"--on", "nobody"}, {"--file", "missing"}, {"--no-such-flag"},
		{"--unconfined", "--on", "laptop"}} {
		r.sh("echo >f").exits(0)
		r.sh("true", "--dry-run", "--file", "missing").exits(125)
		if !r.exists("playpen-out/last/f") {
			t.Fatal("a dry run removed the link")
		}
		if r.sh("echo >f", flags...).exits(125); r.exists("playpen-out/last") {
			t.Errorf("after %q the link shows the run before", flags)
		}
	}
}

func TestLogThatWasSentAgainIsToldOf(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	p := r.join("laptop").puppet()
	finish := func(log string, shown func()) error {
		m := wire.New(wire.OpLog, p.run, wire.Log{})
		m.Data = []byte(log)
		check(t, p.Send(m))
		shown()
		logs := job.Logs{storage.RefOf([]byte("true\n")), storage.RefOf(nil)}
		check(t, p.call(wire.OpReport, wire.Report{Outcome: job.Exited(0, ""), Logs: logs}, nil))
		return p.call(wire.OpFinish, nil, nil)
	}
	run := r.sh("true")
	p.started()
	asJSON := r.playpen("logs", "-f", "--json", p.run)
	if finish("fake\n", func() { run.shows("fake") }) == nil {
		t.Fatal("the host took a log that is not the reported one")
	}
	check(t, p.call(wire.OpAttach, wire.Start{Claim: "mine"}, nil))
	check(t, finish("true\n", func() {}))
	run.exits(125).prints("fake\n").says("not the one in the receipt", "playpen logs "+p.run)
	if got := decode[report](asJSON.exits(0)); got.Stdout != "true\n" {
		t.Errorf("%+v", got)
	}
}

func TestLocalServerKeepsNothingOfItsFirstCaller(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write("s.sh", "#!/bin/sh\nnice; ulimit -H -n; ulimit -t")
	r.write("cat.sh", "true")
	usual := r.inShell("sh s.sh").line()
	// The pipeline ends only once nobody holds descriptor 7, so the server is then still there only if it never had it.
	r.inShell("playpen run --local cat.sh 7>&1 >/dev/null | cat").exits(0)
	r.playpen("machines").exits(0).shows("local")
	r.inShell("ulimit -n 200; ulimit -t 500; nice -n 3 playpen run --local s.sh").exits(0).shows("200\n500\n")
	r.playpen("run", "--local", "s.sh").exits(0).prints(usual + "\n")

	busy := r.inShell("ulimit -n 200; exec playpen run --local " + r.write("long.sh", "echo up; sleep 600")).shows("up")
	next := r.playpen("run", "--local", "s.sh").says("waiting for another local run")
	busy.signal(os.Interrupt)
	next.exits(0).prints(usual + "\n")
}

func TestFolderLeavesOutCredentialsAndWhatGitIgnores(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	for _, name := range []string{".ssh/id_rsa", ".aws/credentials", ".npmrc", "sub/.netrc", "secret.yaml", "sub/kept"} {
		r.write("p/"+name, "x")
	}
	r.write("p/.gitignore", "secret.*\r\n")
	r.write("p/main.sh", "find . -type f | LC_ALL=C sort | xargs")
	const note = "left out .aws, .npmrc, .ssh, sub/.netrc (credentials) and secret.yaml (listed in .gitignore); " +
		"to send one, name it with --file, or put !NAME in .playpenignore\n"
	r.playpen("run", "p").exits(0).prints("./.gitignore ./main.sh ./sub/kept\n").says(note)
	r.playpen("publish", "p").exits(0).says(note)
	r.playpen("run", "--published", "p").exits(0).prints("./.gitignore ./main.sh ./sub/kept\n")
	r.write("p/.playpenignore", "!.npmrc")
	r.playpen("run", "--file", "p/secret.yaml", "p").exits(0).
		prints("./.gitignore ./.npmrc ./.playpenignore ./main.sh ./secret.yaml ./sub/kept\n").
		says("left out .aws, .ssh, sub/.netrc (credentials);")
}

func TestExportHoldsNoValueOfAVariable(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.sh("true", "--env", "TOKEN=hunter4").exits(0)
	holdsValue := func(dir string) bool {
		for _, file := range must(filepath.Glob(r.path(dir + "/*")))(t) {
			content := r.read(file)
			for _, word := range regexp.MustCompile(`[\w+/=]{40,}`).FindAllString(content, -1) {
				decoded, _ := base64.StdEncoding.DecodeString(word)
				content += string(decoded)
			}
			if strings.Contains(content, "hunter4") {
				return true
			}
		}
		return false
	}
	r.playpen("verify", "--export", "plain", "last").exits(0).says("--with-env")
	r.playpen("verify", "--export", "whole", "--with-env", "last").exits(0)
	if holdsValue("plain") || !r.exists("plain/receipt.json") || !holdsValue("whole") {
		t.Error("the value must be exported when that is asked for, and only then")
	}
}

func TestWatchHoldsNoMoreFilesAfterMoreRuns(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("main.sh", "true")
	w := r.playpen("run", "--watch", "--file", r.write("empty", ""), "main.sh")
	var open []int
	for i := 1; i <= 5; i++ {
		eventually(t, "it has run", func() bool { return strings.Count(w.stderr.String(), "waiting for a save") == i })
		open = append(open, len(must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", w.cmd.Process.Pid)))(t)))
		check(t, os.Rename(r.path(r.write("saved", fmt.Sprint("echo ", i))), r.path("main.sh")))
	}
	if open[4] > open[0]+1 { // It may be reading a folder just then.
		t.Errorf("after each run it had this many open: %v", open)
	}
}

func TestCancelLastRefusesToGuess(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	mine, theirs := r.sh("true", "--detach").line(), r.sh("true", "--detach").line()
	r.playpen("cancel", "last").exits(1).says("2 runs are unfinished", mine, theirs)
	r.playpen("cancel", mine).exits(0)
	r.playpen("cancel", "last").exits(0).shows(theirs + " is cancelled")
}

func TestUnreadStdinGetsAHint(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.write("s.sh", "cat")
	r.write("data", "x")
	for line, hint := range map[string]bool{
		"echo data | playpen run s.sh": true, "playpen run s.sh <data": true, "true | playpen run s.sh": false,
		"echo data | playpen run --stdin - s.sh": false, "playpen run --file /dev/stdin:in s.sh <data": false,
	} {
		if said := r.inShell(line).exits(0).stderr.String(); strings.Contains(said, "add --stdin -") != hint {
			t.Errorf("%s: %q", line, said)
		}
	}
}
