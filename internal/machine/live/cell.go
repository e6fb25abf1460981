//go:build linux

package live

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// interruptGrace is how long a cell has to obey an interrupt before its interpreter is killed.
const interruptGrace = 2 * time.Second

// A Lost error says that an interpreter was killed, because its cell went on after the interrupt that Cause called for.
type Lost struct{ Cause error }

func (l Lost) Error() string {
	return "it ignored the interrupt and was killed, so its variables are lost"
}

func (l Lost) Unwrap() error { return l.Cause }

// runCell gives the job's stdin to the interpreter, once no other cell is running. The host, too, has cells
// wait their turn, but not for one that it has given up as lost.
func (e *execution) runCell(ctx context.Context) (sandbox.Exit, error) {
	ctx, cancel := sandbox.WithTimeout(ctx, e.Limits.Timeout())
	defer cancel()
	select {
	case e.cellTurn <- struct{}{}:
		defer func() { <-e.cellTurn }()
	case <-ctx.Done():
	}
	if err := cmp.Or(context.Cause(ctx), e.box.Err()); err != nil {
		fmt.Fprintln(e.stderr(), "playpen: none of this cell has run")
		return sandbox.Exit{}, err
	}
	e.tellLosses() // The cell that this one has waited for may have ended the interpreter.
	if e.Live.Fresh {
		if old := e.interpreter.Swap(nil); old != nil {
			old.kill()
		}
	}
	collectChanges, err := e.watchFiles()
	if err != nil {
		return sandbox.Exit{}, err
	}
	c := newCell(e.StdinFile, e.stdout(), e.stderr())
	exit, err := e.evaluateAsAsked(ctx, c)
	err = cmp.Or(e.box.Check(), err)
	e.endLogs(c.tag)
	collectChanges()
	e.addImages(c)
	e.result.Value = c.value
	return exit, err
}

// evaluateAsAsked gives an agent's block a file while it runs, as a script has one.
func (e *execution) evaluateAsAsked(ctx context.Context, c *cell) (sandbox.Exit, error) {
	switch {
	case e.Live.Block && e.Live.Name != "":
		c.script = e.Live.Name
	case e.Live.Block:
		c.script = e.scriptPath(job.UnnamedPythonBlock)
		defer e.removeScript(c.script)
		// The cell still runs if this fails, since it may be the one that makes room on the disk.
		_ = e.box.WithAccess(func(a sandbox.Access) error {
			return workdir.WriteFile(ctx, a, c.script, io.NewSectionReader(e.StdinFile, 0, e.Stdin.Size), e.Stdin.Size)
		})
	}
	return e.evaluate(ctx, c)
}

// evaluate runs c in the kept interpreter, or in a new one if there is none or it turns out to have died.
func (e *execution) evaluate(ctx context.Context, c *cell) (sandbox.Exit, error) {
	if python := e.interpreter.Load(); python != nil {
		exit, err := e.evaluateIn(ctx, python, c)
		if c.hasBegun() || err != nil {
			return exit, err
		}
		e.tellLosses()
	}
	const advice = "; a cell needs Python 3.8 or later, so install that, or start the workspace with --container"
	python, err := startInterpreter(e.box, e.command())
	if err != nil {
		return sandbox.Exit{}, err
	}
	if python.process.PID == 0 {
		python.close()
		return sandbox.Exit{Status: 127, Reason: "python3 cannot be started there" + advice}, nil
	}
	e.interpreter.Store(python)
	exit, err := e.evaluateIn(ctx, python, c)
	if !c.hasBegun() {
		exit = sandbox.Exit{Status: 126, Reason: "python3 ended before it could run the cell" + advice}
	}
	return exit, err
}

// evaluateIn runs c in python, and gives that up if it does not answer to the end.
func (e *execution) evaluateIn(ctx context.Context, python *interpreter, c *cell) (exit sandbox.Exit, err error) {
	answered := make(chan bool, 1)
	go func() { answered <- python.evaluate(c) }()
	var whole bool
	select {
	case whole = <-answered:
	case <-ctx.Done():
		err = context.Cause(ctx)
		if whole = e.interrupt(python, c, answered); !whole && c.hasBegun() {
			err = Lost{err}
		}
	}
	if whole {
		return sandbox.Exit{Status: c.status}, err
	}
	exit = python.kill()
	e.loseInterpreter(python)
	exit.Reason = strings.TrimSuffix("the interpreter ended, so its variables are lost: "+exit.Reason, ": ")
	return exit, cmp.Or(err, e.box.Err())
}

// interrupt stops a cell as Ctrl-C would, and kills what it has started. If the cell goes on, it kills the interpreter.
// It reports whether the interpreter has answered to the end and is still there.
func (e *execution) interrupt(python *interpreter, c *cell, answered <-chan bool) bool {
	giveUp := time.AfterFunc(interruptGrace, func() { python.kill() })
	killChildren := func() { e.box.Kill(c.tag, python.process.PID) }
	defer killChildren()
	// The cell gets time to end its own children, since a multiprocessing pool hangs if it finds its workers killed.
	// But we cannot leave them until the end, since a cell that waits in os.system takes no interrupt meanwhile.
	nextKill := time.After(interruptGrace / 2)
	for began := c.began; ; {
		select {
		case <-began: // An earlier interrupt would be ignored.
			began = nil
			python.interrupt()
		case <-nextKill:
			killChildren()
			nextKill = time.After(100 * time.Millisecond)
		case whole := <-answered:
			return giveUp.Stop() && whole
		}
	}
}

// loseInterpreter forgets an interpreter that has ended, and has the next command told.
func (s *Session) loseInterpreter(python *interpreter) {
	if s.interpreter.CompareAndSwap(python, nil) {
		python.close()
		if python.used.Load() {
			s.workspace.losses.add("the Python interpreter ended, and its variables were lost")
		}
	}
}

// addImages adds a cell's figures to its outputs, under names that no file of the cell has.
func (e *execution) addImages(c *cell) {
	number := 0
	nextName := func() string {
		for {
			number++
			if name := fmt.Sprintf("figure-%d.png", number); !e.snapshot.Has(name) {
				return name
			}
		}
	}
	for _, image := range c.images {
		name := nextName()
		if err := e.snapshot.Add(e.workspace.life, name, bytes.NewReader(image), int64(len(image))); err != nil {
			e.snapshot.Skip(name, err)
		}
	}
	if c.leftOut > 0 {
		const format = "%s left out, over a cell's limit of %d images or %s"
		e.snapshot.Skip(nextName(), fmt.Errorf(format, text.Count(c.leftOut, "image"), maxImages, text.Size(maxImagesSize)))
	}
}
