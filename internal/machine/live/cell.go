//go:build linux

package live

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
)

// interruptGrace is how long a cell has to obey an interrupt before its interpreter is killed.
const interruptGrace = 2 * time.Second

// A Lost error says that an interpreter was killed, because its cell went on after the interrupt that Cause called for.
type Lost struct{ Cause error }

func (l Lost) Error() string {
	return "it ignored the interrupt and was killed, so its variables are lost"
}

func (l Lost) Unwrap() error { return l.Cause }

// runCell gives the job's stdin to the interpreter, once no other cell is running.
func (e *execution) runCell(ctx context.Context) (sandbox.Exit, error) {
	ctx, cancel := sandbox.WithTimeout(ctx, e.Limits.Timeout())
	defer cancel()
	select {
	case e.cellTurn <- struct{}{}:
		defer func() { <-e.cellTurn }()
	case <-ctx.Done():
		return sandbox.Exit{}, context.Cause(ctx)
	}
	if old := e.interpreter.Load(); old != nil && e.Live.Fresh {
		e.interpreter.Store(nil)
		old.kill()
	}
	jobs, before := e.jobs.Load(), e.listing.Swap(nil)
	if before == nil {
		var err error
		if before, err = workdir.List(e.box, nil); err != nil {
			return sandbox.Exit{}, err
		}
	}
	before.Await()

	c := &cell{tag: sandbox.NewTag(), code: e.StdinFile, stdout: e.stdout(), stderr: e.stderr()}
	exit, err := e.evaluate(ctx, c)
	err = cmp.Or(e.box.Check(), err)
	e.endLogs(c.tag)
	if after := e.collect(before); e.jobs.Load() == jobs {
		e.listing.Store(after)
	}
	e.addImages(c.images)
	e.result.Value = c.value
	return exit, err
}

// evaluate runs c in the kept interpreter, or in a new one if there is none or it turns out to have died.
func (e *execution) evaluate(ctx context.Context, c *cell) (sandbox.Exit, error) {
	if python := e.interpreter.Load(); python != nil {
		exit, err := e.evaluateIn(ctx, python, c)
		if c.began || err != nil {
			return exit, err
		}
		e.tellLosses()
	}
	command := e.command()
	command.Timeout, command.Stdout = 0, nil
	python, err := startInterpreter(e.box, command)
	if err != nil {
		return sandbox.Exit{}, err
	}
	if python.process.PID == 0 {
		python.close()
		reason := "a cell needs Python 3.8 or later, and python3 cannot be started there; install it, or use --container"
		return sandbox.Exit{Status: 127, Reason: reason}, nil
	}
	e.interpreter.Store(python)
	return e.evaluateIn(ctx, python, c)
}

func (e *execution) evaluateIn(ctx context.Context, python *interpreter, c *cell) (exit sandbox.Exit, err error) {
	answered := make(chan bool, 1)
	go func() { answered <- python.evaluate(c) }()
	var whole bool
	select {
	case whole = <-answered:
	case <-ctx.Done():
		err = context.Cause(ctx)
		if whole = e.interrupt(python, c, answered); !whole {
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
// It returns what answered does.
func (e *execution) interrupt(python *interpreter, c *cell, answered <-chan bool) bool {
	defer e.box.Kill(c.tag, python.process.PID)
	python.interrupt()
	for giveUp := time.After(interruptGrace); ; {
		e.box.Kill(c.tag, python.process.PID)
		select {
		case whole := <-answered:
			return whole
		case <-giveUp:
			python.kill()
			<-answered
			return false
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// loseInterpreter forgets an interpreter that has ended, and has the next command told.
func (s *Session) loseInterpreter(python *interpreter) {
	if s.interpreter.CompareAndSwap(python, nil) {
		python.close()
		s.workspace.losses.add("the Python interpreter ended, and its variables were lost")
	}
}

// addImages adds a cell's figures to its outputs, under names that no file of the cell has.
func (e *execution) addImages(images [][]byte) {
	number := 0
	for _, image := range images {
		name := ""
		for name == "" || e.snapshot.Has(name) {
			number++
			name = fmt.Sprintf("figure-%d.png", number)
		}
		if err := e.snapshot.Add(e.workspace.life, name, bytes.NewReader(image), int64(len(image))); err != nil {
			e.snapshot.Skip(name, err)
		}
	}
}
