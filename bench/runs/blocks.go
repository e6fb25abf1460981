//go:build linux

package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// An evaluator is a Python program that runs each line that it is given, and answers with a line.
type evaluator struct {
	cmd     *exec.Cmd
	code    io.WriteCloser
	answers *bufio.Reader
}

// startEvaluator runs a script of the folder bench with the Python of a virtualenv in .tools.
func (b *bench) startEvaluator(virtualenv, script string, args ...string) evaluator {
	python := filepath.Join(b.checkout, ".tools", virtualenv, "bin/python")
	cmd := exec.Command(python, append([]string{filepath.Join(b.checkout, "bench", script)}, args...)...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(b.checkout, "python/src"))
	cmd.Stderr = os.Stderr
	e := evaluator{cmd, must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))}
	check(cmd.Start())
	return e
}

// startBlocks starts an adapter whose blocks are "cells" or "scripts".
func (b *bench) startBlocks(kind string) evaluator {
	return b.startEvaluator("python", "blocks.py", kind)
}

func (e evaluator) evaluate(code string) string {
	must(fmt.Fprintln(e.code, code))
	return must(e.answers.ReadString('\n'))
}

func (e evaluator) close() {
	e.code.Close()
	check(e.cmd.Wait())
}

// answering returns a racer whose code must give 42. The code is new each time, as an agent's is.
func answering(name, code string, evaluate func(code string) string) racer {
	var answer string
	do := func() { answer = evaluate(fmt.Sprint(code, " # ", time.Now().UnixNano())) }
	return racer{name: name, do: do, after: func() {
		if answer != "42\n" {
			check(fmt.Errorf("%s gave %q", name, answer))
		}
	}}
}

// A cell gives the value of its last expression, where a script has to print it.
const cellCode, scriptCode = "x = 21; x * 2", "x = 21; print(x * 2)"

func (b *bench) cell() {
	cells, kernel := b.startBlocks("cells"), b.startEvaluator("kernel", "kernel.py")
	defer cells.close()
	defer kernel.close()
	defer b.startLive("chat")()
	jupyter := answering("A cell in a local `ipykernel`", cellCode, kernel.evaluate)
	compare("A Python block through the Python package, as a cell", 20*b.rounds, quickRest,
		answering("", cellCode, cells.evaluate), jupyter)
	byCommand := func(code string) string { return b.do("playpen", "cell", "-c", code, "chat") }
	compare("`playpen cell`", 20*b.rounds, quickRest, answering("", cellCode, byCommand), jupyter)
}

func (b *bench) delayedCell() {
	relay, done := b.throughRelay()
	defer done()
	cells := b.startBlocks("cells")
	defer cells.close()
	relay.countTrips("That block", 4*b.rounds, answering("", cellCode, cells.evaluate))
}

// crowded measures how much longer a block takes in a workspace that holds many files.
func (b *bench) crowded() {
	files := min(5*b.files, 250_000) // A search ends at 300,000 entries.
	for _, kind := range []struct{ name, code string }{{"cells", cellCode}, {"scripts", scriptCode}} {
		empty, full := b.startBlocks(kind.name), b.startBlocks(kind.name)
		full.evaluate("open('marker', 'w'); print()")
		work := filepath.Dir(must(filepath.Glob("machine/workspaces/*/work/marker"))[0])
		// The files are made from outside, since a block may not return so many. The next block takes note of them.
		writeSmall(work, files)
		full.evaluate("print()")
		emptied("playpen-out")()

		find := racer{do: func() { b.do("find", work, "-size", "+1G") }}
		times := race(4*b.rounds, quickRest,
			answering("", kind.code, full.evaluate), answering("", kind.code, empty.evaluate), find)
		work = fmt.Sprintf("What %d files in the workspace add to a block, as %s", files, kind.name)
		printRow(work, times[0]-times[1], "One `find` that looks at each", times[2])
		empty.close()
		full.close()
	}
}
