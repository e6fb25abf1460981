//go:build linux

package live

import (
	"context"
	"io"
	"os"
	"sync/atomic"

	"playpen/internal/machine/delivery"
	"playpen/internal/machine/egress"
	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
)

// A Session is one sandbox of a workspace, with its Python interpreter. It is safe for concurrent use.
type Session struct {
	workspace *workspace
	box       *sandbox.Sandbox
	// closed is closed once the sandbox has ended and is gone.
	closed chan struct{}

	// cellTurn is held by the cell that is running.
	cellTurn    chan struct{}
	interpreter atomic.Pointer[interpreter]
	// listing is how /work looked after the last job, if that collected its changes. It saves the next a search.
	listing atomic.Pointer[workdir.Listing]
	jobs    atomic.Uint64
}

func newSession(w *workspace, box *sandbox.Sandbox, release func()) *Session {
	s := &Session{workspace: w, box: box, closed: make(chan struct{}), cellTurn: make(chan struct{}, 1)}
	go func() {
		defer close(s.closed)
		select {
		case <-w.life.Done():
			box.End(ErrStopped)
		case <-box.Done():
		}
		s.noteLosses()
		box.Close()
		release()
	}()
	return s
}

// Release ends a sandbox that was built for one copy. It does nothing to any other, or to nil.
func (s *Session) Release() {
	if s != nil && s.workspace.start == 0 {
		s.workspace.stop()
	}
}

// noteLosses moves what has been lost since the last call to the workspace, which outlasts the sandbox.
func (s *Session) noteLosses() {
	s.workspace.losses.add(s.box.Losses()...)
	if python := s.interpreter.Load(); python != nil && (python.hasEnded() || s.box.Err() != nil) {
		s.loseInterpreter(python)
	}
}

// A Job is a verified job that may now execute, with all that has been prepared for it.
type Job struct {
	job.Job
	// Dir holds its files, and takes up to Room bytes of its outputs.
	Dir  *workdir.Dir
	Room int64
	// StdinFile is nil for none, and Stream is set for a shell or a forwarded port.
	StdinFile *os.File
	Stream    io.ReadWriteCloser
	Logs      *delivery.Logs
	Host      egress.Host
}

// A Result is what is known of a job once it has ended.
type Result struct {
	// Exit is set only if Run returned no error.
	sandbox.Exit
	Outputs *workdir.Outputs
	Value   *[]byte
	Network egress.Use
	Limits  job.Enforcement
	// Restarted and Truncated are as in job.Outcome.
	Restarted string
	Truncated bool
}

// An execution is one Job while it runs.
type execution struct {
	*Session
	Job
	result   Result
	snapshot *workdir.Snapshot
	// endLogs makes the logs whole. Processes that the job has left with that tag get a moment to finish theirs.
	endLogs func(sandbox.Tag)
}

// Run carries out a job, and finishes its logs. The errors are those of sandbox.Sandbox.Exec.
func (s *Session) Run(ctx context.Context, j Job) (_ Result, err error) {
	e := &execution{Session: s, Job: j}
	e.result.Limits = s.box.Limits()
	e.Live.Path = s.box.ExpandHome(j.Live.Path)
	e.jobs.Add(1)
	if !e.reusesListing() {
		s.listing.Store(nil)
	}
	e.watchNetwork()
	e.tellLosses()
	if e.snapshot, err = j.Dir.NewSnapshot(j.Room); err == nil {
		defer e.snapshot.Close()
		e.result.Exit, err = e.act(ctx)
	}
	e.endLogs(0)
	e.result.Outputs = e.snapshot.Outputs
	return e.result, err
}

func (e *execution) act(ctx context.Context) (sandbox.Exit, error) {
	switch e.Live.Action {
	case job.ActionRun:
		return e.runScript(ctx)
	case job.ActionExec:
		return e.exec(ctx, e.command(), len(e.Collect) > 0)
	case job.ActionCell:
		return e.runCell(ctx)
	case job.ActionShell:
		return e.serveStream(ctx, e.serveShell)
	case job.ActionForward:
		return e.serveStream(ctx, e.servePort)
	case job.ActionPut:
		return e.copy(ctx, e.put)
	case job.ActionGet:
		return e.copy(ctx, e.get)
	case job.ActionSync:
		return e.copy(ctx, e.sync)
	case job.ActionChanges:
		return e.copy(ctx, e.changes)
	case job.ActionWrite, job.ActionDelete:
		return e.copy(ctx, e.changeFile)
	case job.ActionStart: // It is done once its sandbox is there.
		return sandbox.Exit{}, nil
	}
	return e.copy(ctx, e.useFile)
}

// watchNetwork has denials written to the job's stderr until its logs end.
func (e *execution) watchNetwork() {
	use := func() egress.Use { return egress.Use{} }
	if e.Live.Action.UsesNetwork() {
		use = e.box.WatchNetwork(e.stderr(), e.Host)
	}
	e.endLogs = func(tag sandbox.Tag) {
		e.endLogs = func(sandbox.Tag) {}
		e.result.Network = use()
		e.result.Truncated = e.Logs.Finish(func(closed <-chan struct{}) {
			if tag != 0 {
				e.box.Settle(tag, closed)
			}
		})
	}
}

// tellLosses adds to the result what has been lost since the command before. Nobody may ever read the result of a
// detached command, and a copy is no command, so after those the next job is told as well.
func (e *execution) tellLosses() {
	e.noteLosses()
	action := e.Live.Action
	isRead := action == job.ActionCell || (action == job.ActionRun || action == job.ActionExec) && !e.Live.Detached
	if told := e.workspace.losses.tell(isRead); e.result.Restarted == "" || told == "" {
		e.result.Restarted += told
	} else {
		e.result.Restarted += "; " + told
	}
}

func (e *execution) stdout() *os.File { return e.Logs.Pipes[job.Stdout] }

func (e *execution) stderr() *os.File {
	if e.Merge {
		return e.stdout()
	}
	return e.Logs.Pipes[job.Stderr]
}
