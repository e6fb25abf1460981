//go:build linux && integration

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// liveBlocks are what an agent sends to a live workspace, one after the other. Each must print its last field.
var liveBlocks = []struct{ language, code, prints string }{
	{"sh", "python3 -m venv --without-pip venv\nsource venv/bin/activate\necho in=$VIRTUAL_ENV", "in=/work/venv"},
	{"sh", "# filename: named.sh\nsource venv/bin/activate\nrm -r venv\necho named=$0", "named=named.sh"},
	{"bash", "echo 'n = 5' >mine.py; echo $(basename $0) sees $(ls -A) only", "block.sh sees mine.py named.sh only"},
	{"python", "import os, mine\nprint(os.path.dirname(__file__), os.getcwd(), mine.n)", "/work /work 5"},
	{"sh", "cd \"$(dirname \"$0\")\"; echo beside $(ls mine.py)", "beside mine.py"},
	{"python", "import os\nprint('hidden:', sum('block' in name for name in os.listdir()))", "hidden: 0"},
}

func (r *rig) holdsNoBlock(workspace string) {
	r.t.Helper()
	find := r.playpen("exec", workspace, "find", "/work", "/tmp", "-name", "*block*", "-o", "-name", "playpen-*")
	find.exits(0).prints("")
}

func TestThePythonPackagesBlocksInALiveWorkspace(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	n := r.notebook()
	program := fmt.Sprintf("import playpen\nbox = playpen.Workspace(%q)\n", n.name)
	for _, b := range liveBlocks {
		program += fmt.Sprintf("print(box.run(code=%q, language=%q).stdout)\n", b.code, b.language)
	}
	r.programs = bin + ":"
	cmd := r.command("python3", "-B", "-c", program)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+must(filepath.Abs("../../python/src"))(t))
	p := start(t, cmd).exits(0)
	for _, b := range liveBlocks {
		p.shows(b.prints)
	}
	r.holdsNoBlock(n.name)
}

func TestMCPsBlocksInALiveWorkspace(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	p, stdin := r.mcpRunning("true")
	p.shows("succeeded")
	name := decode[[]struct{ Name string }](r.playpen("workspaces", "--json"))[0].Name
	for i, b := range liveBlocks {
		const call = `{"jsonrpc":"2.0","id":%d,"method":"tools/call",` +
			`"params":{"name":"run_code","arguments":{"language":%q,"code":%q}}}` + "\n"
		fmt.Fprintf(stdin, call, 10+i, b.language, b.code)
		p.shows(fmt.Sprintf(`"id":%d,`, 10+i))
		if !strings.Contains(p.stdout.String(), b.prints) {
			t.Fatalf("%q did not print %q:\n%s", b.code, b.prints, &p.stdout)
		}
	}
	r.holdsNoBlock(name)
}

// scriptsAsCells lean on the parts of Python that differ between its versions. Each must print "done".
var scriptsAsCells = []string{
	"import threading; threading.Timer(0.1, print, ['done']).start()",
	"import concurrent.futures as c, time; t = c.ThreadPoolExecutor()\n" +
		"t.submit(lambda: print(time.sleep(.1) or 'done'));",
	"import concurrent.futures as c; pool = c.ProcessPoolExecutor(1); pool.submit(print, 'done');",
	"import atexit; atexit.register(print, 'done');",
	"import os; f = open('f', 'w'); f.write('done'); os.chdir('/'); print('done')",
	"print(open('f').read())",
	"import multiprocessing as m\ndef f(): print('done')\n" +
		"if __name__ == '__main__': m.set_start_method('spawn'); m.Process(target=f).start()",
}

// runsScriptsAsCells gives those to the Python in that folder, as the adapters do.
func (r *rig) runsScriptsAsCells(folder string) {
	program := "import playpen._session, sys\n" +
		"s = playpen._session.Session(stateful=True, timeout=20, env={'PATH': sys.argv[1] + '/bin'})\n" +
		"for code in sys.argv[2:]:\n" +
		"    answer = s.execute([(code, 'python')])\n" +
		"    assert answer.exit_code == 0 and answer.output.startswith('done'), (code, answer)"
	r.programs = bin + ":"
	cmd := r.command("python3", append([]string{"-B", "-c", program, folder}, scriptsAsCells...)...)
	cmd.Env = append(cmd.Env, "PYTHONPATH="+must(filepath.Abs("../../python/src"))(r.t))
	start(r.t, cmd).exits(0)
}
