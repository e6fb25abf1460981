//go:build linux && integration

package e2e

import (
	"encoding/json"
	"fmt"
	"image/png"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"playpen/internal/protocol/job"
)

// A notebook is a live workspace whose interpreter a test talks to.
type notebook struct {
	*rig
	name string
}

// notebook starts a workspace with those policy flags.
func (r *rig) notebook(flags ...string) notebook {
	r.t.Helper()
	n := notebook{r, fmt.Sprintf("book-%d", scripts.Add(1))}
	r.playpen(slices.Concat([]string{"start"}, flags, []string{n.name})...).exits(0)
	return n
}

// unindent lets a cell be indented with the test. The tabs before its second line are taken off all lines.
func unindent(code string) string {
	_, rest, _ := strings.Cut(code, "\n")
	margin := rest[:len(rest)-len(strings.TrimLeft(rest, "\t"))]
	return strings.ReplaceAll(code, "\n"+margin, "\n")
}

func (n notebook) cell(code string, flags ...string) *process {
	n.t.Helper()
	return n.playpen(slices.Concat([]string{"cell", "-c", unindent(code)}, flags, []string{n.name})...)
}

func (n notebook) bash(script string) *process {
	n.t.Helper()
	return n.playpen("exec", n.name, "bash", "-ec", script)
}

// A cellReport is the JSON of `cell`.
type cellReport struct {
	report
	Value     *string
	Restarted bool
}

func (n notebook) report(code string, status int, flags ...string) cellReport {
	n.t.Helper()
	return decode[cellReport](n.cell(code, append(flags, "--json")...).exits(status))
}

// gives checks that a cell succeeds with nothing on stderr and nothing lost. Want is its stdout and then its value.
func (n notebook) gives(code, want string) {
	n.t.Helper()
	r := n.report(code, 0)
	got := r.Stdout
	if r.Value != nil {
		got += *r.Value
	}
	if got != want || r.Stderr != "" || r.Restarted {
		n.t.Fatalf("%s\ngives %.300q, want %q; restarted: %v; stderr: %s", code, got, want, r.Restarted, r.Stderr)
	}
}

// returns checks the names of the outputs of a cell that succeeds.
func (n notebook) returns(code string, want ...string) cellReport {
	n.t.Helper()
	r := n.report(code, 0)
	if got := slices.Sorted(slices.Values(r.paths())); !slices.Equal(got, want) || r.Stderr != "" {
		n.t.Fatalf("%s\nreturns %q, want %q; stderr: %s", code, got, want, r.Stderr)
	}
	return r
}

// raises checks that a cell fails with each text on stderr, and that no frame of ours is shown.
func (n notebook) raises(code string, texts ...string) {
	n.t.Helper()
	p := n.cell(code).exits(1).says(texts...)
	for _, ours := range []string{"<stdin>", "__playpen__", "importlib", "asyncio/base_events"} {
		if strings.Contains(p.stderr.String(), ours) {
			n.t.Errorf("the traceback shows %s:\n%s", ours, &p.stderr)
		}
	}
}

// cellCases share one interpreter for each Python, which all of them must leave with its variables.
var cellCases = map[string]func(notebook){
	"the last expression is the value": func(n notebook) {
		n.cell("x = 21\nprint('first')\nx * 2").exits(0).prints("first\n42\n")
		n.gives("'é' * 2  # a comment;\n\n", "'éé'")
		n.gives("x; x + 1", "22")
		n.gives("'''only; text'''", "'only; text'")
		for _, code := range []string{"x;", "('é',\n 'é') ; # hidden", "None", "y = 1", "if x: x", "# nothing", ""} {
			if value := n.report(code, 0).Value; value != nil {
				n.t.Errorf("%q has the value %s", code, *value)
			}
		}
	},
	"a cell is compiled as a script is": func(n notebook) {
		n.gives("def f(a: int): pass\nf.__annotations__, __name__", "({'a': <class 'int'>}, '__main__')")
		n.gives("import argparse, inspect\nargparse.ArgumentParser().parse_args()\ninspect.getsource(f)",
			`'def f(a: int): pass\n'`)
	},
	"a long or broken repr": func(n notebook) {
		value := *n.report("'é' * 50_000_000", 0).Value
		if len(value) > job.MaxValueSize || !strings.HasSuffix(value, "é... [cut: the whole has 50000002 characters]") {
			n.t.Errorf("the value has %d bytes and ends in %q", len(value), value[len(value)-60:])
		}
		n.raises("class Bad:\n  def __repr__(self): return 1 / 0\nBad()", "return 1 / 0", "ZeroDivisionError")
		n.gives("class Odd:\n  def __repr__(self): return '\\udc80'\nOdd()", `\udc80`)
	},
	"exits and errors": func(n notebook) {
		n.cell("import sys; sys.exit(3)").exits(3)
		n.cell("sys.exit('no luck')").exits(1).says("no luck")
		n.gives("exit()", "")
		n.raises("input()", "EOFError")
		n.raises("kept = 'changed'\nif True print(1)", "if True print(1)", "SyntaxError")
		n.raises("kept = 'changed'\nreturn 5", "return 5", "SyntaxError")
		n.gives("def divide(a):\n  return a / 0", "")
		n.raises("try: divide(1)\nexcept Exception as e: raise KeyError('k') from e",
			"try: divide(1)", "return a / 0", "line 2, in divide", "KeyError: 'k'")
		n.raises("open('broken.py', 'w').write('def (')\nimport broken", "import broken", "/work/broken.py")
		n.raises("def deep(): deep()\ndeep()", "RecursionError")
		n.gives("sys.stdout.close()", "")
		n.gives("print('open again')", "open again\n")
	},
	"the output of children and of C is in order": func(n notebook) {
		n.gives(`import ctypes, os
			libc = ctypes.CDLL(None)
			print(1); os.system("echo 2"); libc.printf(b"3 "); print(4)`, "1\n2\n3 4\n")
		n.gives(`stdout, buffer = ctypes.c_void_p.in_dll(libc, "stdout"), ctypes.create_string_buffer(4096)
			libc.setvbuf(stdout, buffer, 0, 4096); libc.printf(b"held back");`, "held back")
		n.gives("libc.setvbuf(stdout, None, 2, 0);", "")
	},
	"await and asyncio.run": func(n notebook) {
		n.gives(`import asyncio
			async def twice(a):
			  await asyncio.sleep(0)
			  return 2 * a
			later = asyncio.create_task(twice(4))
			await twice(1)`, "2")
		n.gives("asyncio.run(twice(2))", "4")
		n.gives("await later", "8")
		n.raises("await twice(None)", "await twice(None)", "return 2 * a", "TypeError")
		n.cell("await twice(1); raise SystemExit(4)").exits(4)
		n.gives("await twice(3)", "6")
	},
	"pickle and multiprocessing": func(n notebook) {
		n.gives(`import multiprocessing, pickle, dataclasses, concurrent.futures
			@dataclasses.dataclass
			class Point:
			  x: int
			def square(a): return Point(a * a)
			pickle.loads(pickle.dumps(Point(1)))`, "Point(x=1)")
		n.gives("with multiprocessing.Pool(2) as pool: print(pool.map(square, [2, 3]))", "[Point(x=4), Point(x=9)]\n")
		n.gives("with concurrent.futures.ProcessPoolExecutor(1) as pool: print(pool.submit(square, 4).result())",
			"Point(x=16)\n")
		n.gives("with multiprocessing.get_context('spawn').Pool(1) as pool: print(pool.map(abs, [-1]))", "[1]\n")
	},
	"a cell can still choose how workers start": func(n notebook) {
		other := n.notebook("--env", "PATH="+n.bash("echo $PATH").line())
		other.gives("import multiprocessing as m; m.set_start_method('spawn'); m.get_start_method()", "'spawn'")
	},
	"a forked child ends with the cell": func(n notebook) {
		n.gives(`import os, warnings
			warnings.filterwarnings("ignore", ".*multi-threaded")
			child = os.fork()
			if child: os.waitpid(child, 0)
			else: print("child has the socket:", os.path.exists("/proc/self/fd/3"))
			child > 0`, "child has the socket: False\nTrue")
		n.gives("os.system('test -e /proc/$$/fd/3') != 0", "True")
	},
	"magics": func(n notebook) {
		n.gives(`%matplotlib inline
			import sys
			word = "it's"
			for i in range(2):
			  !echo "{word}" {i} \
			  {unknown}
			!{sys.executable} -c 'print(7)'
			text = """
			!not a command
			"""
			(7
			%len(text))`, "it's 0 {unknown}\nit's 1 {unknown}\n7\n7")
		n.cell("!exit 3\n1").exits(0).prints("1\n").says("`exit 3` ended with status 3")
		n.raises("kept = 'changed'\n%timeit f()", "`%timeit` is not supported")
		n.raises("%%bash\necho don't", "`%%bash` is not supported")
		n.raises("%matplotlib widget", "`%matplotlib widget` is not supported")
		n.raises("files = !ls", "`files = !` is not supported")
	},
	"what pip installs can be imported": func(n notebook) {
		send := func(name string) string {
			n.playpen("cp", n.wheel(name, "1.0"), n.name+":/tmp/").exits(0)
			return "install -q --no-index --find-links /tmp " + name
		}
		n.raises("import first", "No module named 'first'")
		n.bash("pip " + send("first")).exits(0)
		n.gives("import first\n!first\nfirst.version", "ok\n'1.0'")
		n.gives("!pip "+send("second")+"\nimport second; second.version", "'1.0'")
		n.gives("%pip "+send("third")+"\nimport third; third.version", "'1.0'")
		// This is what `pip install -e` leaves.
		n.bash("mkdir src; echo 'n = 5' >src/linked.py; echo /work/src >$(python3 -m site --user-site)/e.pth").exits(0)
		n.gives("import linked; linked.n", "5")
	},
	"an edited module is imported anew": func(n notebook) {
		n.bash(`mkdir pkg; echo 'from .part import f' >pkg/__init__.py; echo 'def f(): return 1' >pkg/part.py
			echo 'from pkg import f' >user.py; echo 'state = []' >other.py; python3 -c 'import user'`).exits(0)
		n.gives("import user, other; other.state.append(1); user.f()", "1")
		n.bash(`cp -p pkg/part.py /tmp/old; echo 'def f(): return 2' >pkg/part.py; touch -r /tmp/old pkg/part.py`).exits(0)
		n.gives("import user, other; user.f(), other.state", "(2, [1])")
		n.gives(`from pathlib import Path
			Path("m.py").write_text("n = 1")
			import m
			Path("m.py").write_text("n = 2")
			import m
			m.n`, "2")
		n.bash("echo 'n = 3' >m.py").exits(0)
		n.gives("import importlib; importlib.reload(m); m.n", "3")
	},
	"an object's own picture comes back once": func(n notebook) {
		n.gives("class Picture:\n  def __init__(self, png): self.png = png\n  def _repr_png_(self): return self.png", "")
		r := n.returns("open('figure-1.png', 'w').write('file'); display(Picture(('b25l', {}))); Picture(b'two')",
			"figure-1.png", "figure-2.png", "figure-3.png")
		for i, want := range []string{"file", "one", "two"} {
			if got := n.read(fmt.Sprintf("%s/figure-%d.png", r.OutDir, i+1)); got != want {
				n.t.Errorf("figure %d holds %q", i+1, got)
			}
		}
		for _, code := range []string{"Picture", "Picture(None)", "Picture(b'hidden');"} {
			n.returns(code)
		}
	},
	"a timeout keeps the variables": func(n notebook) {
		n.cell("n = 0\nwhile True: n += 1", "--timeout", "1").exits(124).says("while True: n += 1", "KeyboardInterrupt")
		n.gives("n > 0", "True")
	},
	"an interrupted await does not go on later": func(n notebook) {
		n.cancel("import asyncio\ngate, passed = asyncio.Event(), False\nprint('ready')\nawait gate.wait()\npassed = True")
		n.gives("gate.set(); await asyncio.sleep(0.01); passed", "False")
	},
	"an interrupt calls the cell's own handler": func(n notebook) {
		n.cancel(`import signal, time
			stops = []
			usual = signal.signal(signal.SIGINT, lambda number, _: stops.append(number))
			print("ready")
			while not stops: time.sleep(0.01)
			signal.signal(signal.SIGINT, usual)`)
		n.gives("stops == [signal.SIGINT]", "True")
	},
	"an interrupt kills the cell's children alone": func(n notebook) {
		earlier, own := aeon(), aeon()
		n.gives("import os; os.system('sleep "+earlier+" &');", "")
		n.cancel("os.system('setsid sleep " + own + " & echo ready; sleep " + own + "')")
		if !running(earlier) || running(own) {
			n.t.Errorf("running: the earlier cell's %v, its own %v", running(earlier), running(own))
		}
		n.cancel(`import multiprocessing, time
			def nap(_): print("ready"); time.sleep(1000)
			with multiprocessing.Pool(2) as pool: pool.map(nap, [1])`)
	},
	"signals between cells do nothing": func(n notebook) {
		pid := n.cell("import os, signal\nsignal.signal(signal.SIGALRM, lambda *_: 1 / 0)\nos.getpid()").line()
		n.bash("for signal in INT 40 ALRM; do kill -$signal " + pid + "; done").exits(0)
	},
}

// cancel presses Ctrl-C once a cell has printed "ready".
func (n notebook) cancel(code string) {
	n.t.Helper()
	p := n.cell(code).shows("ready")
	p.signal(syscall.SIGINT)
	p.exits(job.ExitCancelled)
}

func TestCellsInEachPython(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.machineWith(fmt.Sprintf("mount --bind %q /opt", fetched(t, "pythons")))
	versions := map[string]string{"/opt/oldest": "== (3, 8)", "/usr": "> (3, 8)", "/opt/newest": ">= (3, 15)"}
	for folder, version := range versions {
		t.Run(path.Base(folder), func(t *testing.T) {
			t.Parallel()
			own := *r.in(t)
			own.dir = must(os.MkdirTemp(r.dir, ""))(t)
			n := own.notebook("--env", "PATH=/home/playpen/.local/bin:"+folder+"/bin:/usr/bin:/bin")
			n.gives("import sys; kept = 'here'; sys.version_info[:2] "+version, "True")
			t.Run("scripts", func(t *testing.T) { n.in(t).runsScriptsAsCells(folder) })
			for name, test := range cellCases {
				t.Run(name, func(t *testing.T) {
					n := notebook{n.in(t), n.name}
					test(n)
					n.gives("kept", "'here'")
				})
			}
		})
	}
}

func TestFilesInWorkDoNotShadowTheInterpreter(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	for _, flags := range [][]string{nil, {"--env", "PYTHONPATH=/work"}} {
		n := r.notebook(flags...)
		n.bash(`for m in json random ast socket signal traceback tokenize subprocess asyncio logging ctypes; do
			echo 'raise SystemExit(9)' >$m.py; done; echo 'n = 5' >mine.py`).exits(0)
		n.gives("import mine, sys; sys.path.insert(0, '/work')\n!echo hi\nasync def f(): return mine.n\nawait f()", "hi\n5")
		n.raises("1 / 0", "1 / 0", "ZeroDivisionError")
	}
}

func TestALostInterpreterIsToldOnce(t *testing.T) {
	asRootAndUser(t, func(t *testing.T, r *rig, _ bool) {
		n := r.notebook("--local", "--memory", "200M")
		defer func() { r.playpen("stop", n.name).exits(0) }()
		for name, lose := range map[string]func(){
			"it ignores the interrupt": func() {
				code := "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\nwhile True: time.sleep(1)"
				n.cell(code, "--timeout", "1").exits(124).says("its variables are lost")
			},
			"it crashes": func() {
				n.cell("import os; os.system('sleep 1000 &'); os.abort()").exits(134).says("its variables are lost")
			},
			"it fills the memory": func() { n.cell("a = []\nwhile True: a.append(b'x' * 10**7)").exits(137).says("memory") },
			"it is killed between cells": func() {
				pid := n.cell("import os; os.getpid()").line()
				n.playpen("exec", n.name, "kill", "-KILL", pid).exits(0)
			},
		} {
			n.gives("x = 1", "")
			lose()
			if got := n.report("'x' in dir()", 0); *got.Value != "False" || !got.Restarted {
				t.Errorf("after %s, x is there: %s, and restarted: %v", name, *got.Value, got.Restarted)
			}
		}
		n.gives("x = 1", "")
		if got := n.report("'x' in dir()", 0, "--fresh"); *got.Value != "False" || got.Restarted {
			t.Errorf("after --fresh, x is there: %s, and restarted: %v", *got.Value, got.Restarted)
		}
		n.gives("1", "1")
	})
}

func TestCellsRunInTurnBesideCommands(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	n := r.notebook()
	first := n.cell(`import os, time
		print("ready")
		while not os.path.exists("/tmp/go"): time.sleep(0.01)
		os._exit(7)`).shows("ready")
	second := n.cell("import os; os.path.exists('/tmp/go')", "--json").says("queued")
	n.bash("echo beside").exits(0).prints("beside\n")
	n.playpen("cp", n.write("go", ""), n.name+":/tmp/go").exits(0)
	first.exits(7)
	if got := decode[cellReport](second.exits(0)); *got.Value != "True" || !got.Restarted {
		t.Errorf("the second cell waited: %s, and was told of the loss: %v", *got.Value, got.Restarted)
	}
}

func TestCellCommandLine(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	n := r.notebook()
	const code = "a = '''é\r\n'''\r\na\r\n"
	for name, content := range map[string]string{
		"crlf.py": code, "bom.py": "\uFEFF" + code, "latin.py": "# coding: latin-1\n'\xe9\\n'",
		"wide.py": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(code))(t),
	} {
		r.playpen("cell", n.name, r.write(name, content)).exits(0).prints("'é\\n'\n")
	}
	piped := r.command("playpen", "cell", n.name)
	piped.Stdin = strings.NewReader("len(a)")
	start(t, piped).exits(0).prints("2\n")
	r.playpen("cell", n.name, r.write("binary.py", "'\xff'")).exits(1).says("SyntaxError")
	r.playpen("cell", n.name, "missing.py").exits(125).says("missing.py does not exist")
	r.playpen("cell", "-c", "1", n.name, "crlf.py").fails().says("not both")
	r.playpen("cell").fails().says("NAME")
	r.playpen("cell", "-c", "1", "nope").exits(125).says("playpen start")

	fields := decode[map[string]json.RawMessage](n.cell("None", "--json").exits(0))
	if string(fields["value"]) != "null" || fields["restarted"] != nil {
		t.Errorf("value is %s and restarted %s", fields["value"], fields["restarted"])
	}
	r.playpen("verify", "last").exits(0)

	n.bash("echo old >old.txt; echo 1 >edited.txt").exits(0)
	n.returns("open('edited.txt', 'w').write('2'); open('new.txt', 'w').write('3')", "edited.txt", "new.txt")
	n.returns("open('new.txt').read()")
	n.bash("touch between.txt").exits(0)
	n.returns("open('new.txt', 'w').write('4')", "new.txt")
	n.cell("for name in 'a.csv', 'a.bin': open(name, 'w').write('5')", "--out", "here", "--collect", "*.csv").exits(0)
	if landed := must(os.ReadDir(r.path("here")))(t); len(landed) != 1 || r.read("here/a.csv") != "5" {
		t.Errorf("--out holds %v", landed)
	}
	n.returns("1")
}

func TestImagesLeftOutOfACellAreTold(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	n := r.notebook()
	n.gives("class Picture(int):\n  def _repr_png_(self): return bytes(self)", "")
	// The control characters make the longest answer that a value can.
	got := n.report("display(Picture(32 << 20), Picture(1), Picture(1))\nclass Long:\n"+
		"  def __repr__(self): return '\\x01' * 10**6\nLong()", 125)
	if len(got.Outputs) != 1 || len(got.Skipped) != 1 || !strings.HasPrefix(got.Skipped[0].Reason, "2 images left out") {
		t.Errorf("%d outputs, and skipped %v", len(got.Outputs), got.Skipped)
	}
	if len(*got.Value) != job.MaxValueSize || !utf8.ValidString(*got.Value) {
		t.Errorf("the value has %d bytes", len(*got.Value))
	}
	got = n.report("display(*[Picture(1)] * 1001)", 125)
	if len(got.Outputs) != 1000 || !strings.Contains(got.Error, "1 image left out") {
		t.Errorf("%d outputs, and the error %q", len(got.Outputs), got.Error)
	}
	n.gives("Picture.__name__", "'Picture'")
}

// A cell can write anything where the interpreter answers.
func TestACellThatGarblesItsAnswersLosesOnlyItsInterpreter(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	n := r.notebook()
	for _, flood := range []string{`b"nonsense"`, `b" " * 65536`, `b'{"image": "AA=="}'`} {
		n.cell("import os\nwhile True: os.write(__playpen__.answers, " + flood + ")").fails().says("variables are lost")
		if got := n.report("1", 0); !got.Restarted {
			t.Errorf("the loss after %s was not told", flood)
		}
	}
	if peak := peakMemory(t, m.runner); peak > 256<<20 {
		t.Errorf("the runner's memory peaked at %d MiB", peak>>20)
	}
}

func TestCellsSayWhenPythonIsUnfit(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	n := r.notebook()
	n.bash(`mkdir -p ~/.local/bin; cd ~/.local/bin
		printf '#!/bin/sh\necho too old >&2; exit 1' >python3; chmod +x python3`).exits(0)
	n.cell("1").exits(126).says("too old", "needs Python 3.8 or later")
	n.bash("echo '#!/missing' >~/.local/bin/python3").exits(0)
	n.cell("1").exits(127).says("needs Python 3.8 or later")
	n.bash("rm ~/.local/bin/python3").exits(0)
	n.gives("1", "1")
}

func TestCellsUnconfined(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop").start("--allow-unconfined")
	n := r.notebook("--unconfined")
	n.returns("open('m.py', 'w').write('n = 1')\nimport m, os", "m.py")
	sleeper := aeon()
	n.cancel("os.system('echo ready; sleep " + sleeper + "')")
	if running(sleeper) {
		t.Error("the cell's child is still there")
	}
	n.gives("open('m.py', 'w').write('n = 2')\nimport m\nm.n", "2")
}

// cellsReturnFramesAndFigures needs a wheel set with pandas and matplotlib.
func (r *rig) cellsReturnFramesAndFigures() {
	n := r.notebook()
	n.cell("%pip install -q pandas\nimport pandas, matplotlib.pyplot as plt").exits(0)
	n.gives("df = pandas.DataFrame({'n': [3, 4]})\ndf.head()", "   n\n0  3\n1  4")
	n.gives("df.head();", "")
	shown := n.returns("%matplotlib inline\nplt.plot(df.n); plt.show()", "figure-1.png")
	image := must(png.Decode(strings.NewReader(r.read(shown.OutDir + "/figure-1.png"))))(r.t)
	if image.Bounds().Dx() < 400 {
		r.t.Errorf("the figure is %v", image.Bounds())
	}
	n.returns("df.shape")
	n.returns("plt.switch_backend('Agg')\nfor i in 1, 2: plt.plot([i, 0]); plt.show()", "figure-1.png", "figure-2.png")
	n.returns("fig, ax = plt.subplots(); df.plot(ax=ax); fig", "figure-1.png")
	n.returns("ax.set_title('again'); fig.show()", "figure-1.png")
	n.returns("df.plot()", "figure-1.png")
	n.returns("df.plot(); plt.savefig('own.png'); plt.close()", "own.png")
	n.returns("plt.figure();")
	n.raises(`plt.title(r"$\nonsense$");`, "nonsense")
	n.cancel("plt.plot([1]); print('ready')\nwhile True: pass")
	n.returns("df.shape")
	n.raises("import seaborn", "import seaborn", "seaborn is not in the wheel set default")
}
