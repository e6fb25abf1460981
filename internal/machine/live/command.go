//go:build linux

package live

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
)

// collectTimeout bounds the copying of outputs, which goes on after a command was cancelled or timed out.
const collectTimeout = 10 * time.Minute

// command returns the job's command, with its variables over those that the workspace was started with.
func (e *execution) command() sandbox.Command {
	c := sandbox.Command{Timeout: e.Limits.Timeout(), Stdin: e.StdinFile, Stdout: e.stdout(), Stderr: e.stderr()}
	c.Args, c.Dir, c.Exact = slices.Clone(e.Command), e.Live.Path, e.Live.Action == job.ActionExec
	c.Env = map[string]string{}
	maps.Copy(c.Env, e.workspace.policy.Env)
	maps.Copy(c.Env, e.Env)
	return c
}

// exec runs a command. With collect, the files that change meanwhile become its outputs.
func (e *execution) exec(ctx context.Context, c sandbox.Command, collect bool) (sandbox.Exit, error) {
	if collect {
		collectChanges, err := e.watchFiles()
		if err != nil {
			return sandbox.Exit{}, err
		}
		defer collectChanges()
	}
	result, err := e.box.Exec(ctx, c)
	e.endLogs(result.Tag)
	return result.Exit, err
}

// reusesListing reports whether the job's outputs are all that has changed since the last job that collected.
// That holds for a cell, and for a block that puts nothing into /work before it runs.
func (e *execution) reusesListing() bool {
	if e.Live.Action == job.ActionCell {
		return true
	}
	isAlone := len(e.Dir.Inputs().Entries()) == 1
	return e.Live.Action == job.ActionRun && e.isUnnamedBlock() && !e.Live.InWork && isAlone
}

func (e *execution) isUnnamedBlock() bool {
	return e.Live.Block && (e.Entry.Path == job.UnnamedPythonBlock || e.Entry.Path == job.UnnamedShellBlock)
}

// watchFiles notes how the files look, and returns the function that takes those that have changed since as outputs.
// If the sandbox has ended by then, they only stay in the workspace.
func (e *execution) watchFiles() (collectChanges func(), err error) {
	jobs, listing := e.jobs.Load(), e.listing.Swap(nil)
	if listing == nil || !e.reusesListing() {
		if listing, err = workdir.List(e.box, e.Collect); err != nil {
			return nil, err
		}
	}
	listing.Await()
	return func() {
		if e.box.Err() != nil {
			return
		}
		ctx, cancel := context.WithTimeout(e.workspace.life, collectTimeout)
		defer cancel()
		e.snapshot.AddChanges(ctx, e.box, e.Collect, listing)
		// A script that lies in /work is about to be removed.
		isComplete := len(e.Collect) == 0 && (e.Live.Action == job.ActionCell || !e.Live.InWork)
		if isComplete && e.jobs.Load() == jobs {
			e.listing.Store(listing)
		}
	}, nil
}

// runScript adds the job's files to /work, and runs its script.
func (e *execution) runScript(ctx context.Context) (sandbox.Exit, error) {
	c := e.command()
	place := func(name string) string { return name }
	if e.Live.Block && c.Args[0] == "sh" { // Models write bash, whatever they call it.
		c.Args[0], c.Otherwise = "bash", "sh"
	}
	if e.isUnnamedBlock() || e.Entry.Path == job.StdinScript {
		script := e.setAside(&c)
		defer e.removeScript(script)
		place = func(name string) string {
			if name == e.Entry.Path {
				return script
			}
			return name
		}
	}
	e.Dir.RememberSent(e.workspace.dir)
	put := e.Dir.Put
	if e.reusesListing() {
		put = e.Dir.PutAside
	}
	if err := put(ctx, e.box, place); err != nil {
		return sandbox.Exit{Status: job.ExitPlaypen, Reason: err.Error()}, context.Cause(ctx)
	}
	return e.exec(ctx, c, true)
}

// scriptPath returns where a script that has no name of its own lies while it runs. Unless it has to be in /work,
// that is a folder of its own, where git and pytest do not find it.
func (e *execution) scriptPath(entry string) string {
	name := strings.TrimPrefix(entry, ".")
	if e.Live.InWork {
		return path.Clean(e.box.Resolve("playpen_" + e.ID + "_" + name))
	}
	return "/tmp/playpen-" + e.ID + "/" + name
}

// setAside has c run its script from the scriptPath, and returns that.
func (e *execution) setAside(c *sandbox.Command) (script string) {
	script = e.scriptPath(e.Entry.Path)
	for i, word := range c.Args {
		if path.Clean(word) == e.Entry.Path {
			c.Args[i] = script
			break
		}
	}
	isPython := strings.HasPrefix(path.Base(c.Args[0]), "python")
	if isPython && !e.Live.InWork { // Python looks for modules beside its script.
		c.Env["PYTHONPATH"] = strings.TrimSuffix(path.Clean(e.box.Resolve("."))+":"+c.Env["PYTHONPATH"], ":")
	}
	return script
}

// removeScript removes what was made for a scriptPath.
func (e *execution) removeScript(script string) {
	if !e.Live.InWork {
		script = path.Dir(script)
	}
	_ = e.box.WithAccess(func(a sandbox.Access) error { return workdir.Delete(a, script) })
}
