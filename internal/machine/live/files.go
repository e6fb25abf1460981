//go:build linux

package live

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
)

// useFile carries out an action on one path. If a system call fails, the run's value is the name of its error.
func (e *execution) useFile(ctx context.Context) error {
	name := cmp.Or(e.Live.Path, ".")
	err := e.box.CheckRoom(e.Stdin.Size)
	if err == nil {
		err = e.box.WithAccess(func(a sandbox.Access) error { return e.useFileWith(ctx, a, name) })
	}
	if err == nil {
		return nil
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		e.result.Value = new([]byte(unix.ErrnoName(errno)))
	}
	return fmt.Errorf("%s: %w", e.box.Resolve(name), workdir.Reason(err))
}

// changeFile is useFile for an action that changes files. If the job collects, those become its outputs.
func (e *execution) changeFile(ctx context.Context) error {
	if len(e.Collect) > 0 {
		collectChanges, err := e.watchFiles()
		if err != nil {
			return err
		}
		defer collectChanges()
	}
	return e.useFile(ctx)
}

func (e *execution) useFileWith(ctx context.Context, a sandbox.Access, name string) (err error) {
	var answer any
	switch e.Live.Action {
	case job.ActionRead:
		return e.snapshot.AddWhole(ctx, a, name)
	case job.ActionWrite:
		return workdir.WriteFile(ctx, a, name, e.StdinFile, e.Stdin.Size)
	case job.ActionDelete:
		return workdir.Delete(a, name)
	case job.ActionMakeFolder:
		return makeFolder(a, name)
	case job.ActionStat:
		answer, err = workdir.Stat(a, name)
	default:
		answer, err = workdir.ListFolder(a, name)
	}
	if err != nil {
		return err
	}
	return e.answer(ctx, answer)
}

// makeFolder fails as mkdir -p does: with EEXIST for a file at that path, and with ENOTDIR for a file above it.
func makeFolder(a sandbox.Access, name string) error {
	if there, err := workdir.Stat(a, name); err == nil && !there.IsFolder {
		return syscall.EEXIST
	}
	folder, err := workdir.MakeFolder(a, name)
	if err != nil {
		return err
	}
	return folder.Close()
}

// answer adds the output that holds a job's answer.
func (e *execution) answer(ctx context.Context, answer any) error {
	encoded, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	return e.snapshot.Add(ctx, job.AnswerFile, bytes.NewReader(encoded), int64(len(encoded)))
}
