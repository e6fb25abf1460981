//go:build linux

package runner

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"sync"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/storage"
)

// A stage is where one job executes.
type stage struct {
	scratch          *scratch
	cage             *cage
	pipes            []*os.File
	logs             [len(job.Streams)]*logFile
	reading, closing sync.WaitGroup
	wrote            chan struct{}
}

// prepare fetches and checks every byte, and builds the sandbox. Nothing executes yet.
func (t *task) prepare(o order, link *uplink.Link, remote storage.Source) error {
	t.order = o
	t.makeRoom(leastRoom)
	if err := t.addPackages(&t.spec, link); err != nil {
		return err
	}
	if from := t.newSupply(remote, t.offer.Content); !t.adoptSpare(from) {
		if err := t.buildStage(from); err != nil {
			return err
		}
	}
	spec := t.spec
	t.scratch.lendTo(&spec)
	return t.cage.assign(spec, o, t.scratch.inputs.Size()+4096*int64(len(t.scratch.inputs.Entries())))
}

func (t *task) buildStage(from *supply) (err error) {
	if t.scratch, err = t.fetch(t.ctx, t.order, from); err != nil {
		return err
	}
	if w := t.order.Workspace; w.IsSet() {
		if err := t.hold(w); err != nil {
			return err
		}
		if err := t.scratch.enter(filepath.Join(t.workspaceDir(), w.ID), t.offer.NewWorkspace); err != nil {
			return err
		}
	}
	if err := t.scratch.handOver(t.order.Collect); err != nil {
		return err
	}
	return t.buildCage()
}

func (t *task) buildCage() (err error) {
	spec := t.spec
	t.scratch.lendTo(&spec)
	if t.order.stdin.Size > 0 {
		if spec.Stdin, err = os.Open(t.scratch.stdin()); err != nil {
			return err
		}
		defer spec.Stdin.Close()
	}
	for stream, end := range []**os.File{&spec.Stdout, &spec.Stderr} {
		if *end, err = t.capture(job.Stream(stream)); err != nil {
			return err
		}
		defer (*end).Close()
	}
	if t.order.Merge {
		spec.Stderr = spec.Stdout
	}
	t.cage, err = t.newCage(spec, t.order)
	return err
}

// capture returns the job's end of a pipe into the stream's log.
func (t *task) capture(stream job.Stream) (*os.File, error) {
	log, err := newLogFile(t.scratch.path(stream.String()), t.wrote)
	if err != nil {
		return nil, err
	}
	t.logs[stream] = log
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	t.pipes = append(t.pipes, r)
	t.reading.Go(func() {
		defer r.Close()
		var from io.Reader = r
		if t.echo[stream] != nil {
			from = io.TeeReader(r, echo{t.echo[stream], t.stop})
		}
		_, _ = io.Copy(log, from)
		log.finish()
	})
	// Or the job could not open /dev/stdout.
	if err := w.Chown(sandbox.Owner()); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// An echo never fails, so that the log is whole. A closed pipe cancels the job.
type echo struct {
	to   io.Writer
	stop context.CancelCauseFunc
}

func (e echo) Write(p []byte) (int, error) {
	if _, err := e.to.Write(p); err != nil {
		e.stop(errCancelled)
	}
	return len(p), nil
}
