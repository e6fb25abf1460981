//go:build linux

package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"playpen/internal/machine/sandbox"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
)

// copy carries out an action that only uses files, and turns its failure into an exit status.
func (e *execution) copy(ctx context.Context, do func(context.Context) error) (sandbox.Exit, error) {
	ctx, cancel := sandbox.WithTimeout(ctx, e.Limits.Timeout())
	defer cancel()
	err := e.checkKept()
	if err == nil {
		err = do(ctx)
	}
	switch {
	case ctx.Err() != nil:
		return sandbox.Exit{}, context.Cause(ctx)
	case err == nil:
		return sandbox.Exit{}, nil
	case errors.Is(err, errBothChanged):
		return sandbox.Exit{Status: job.ExitBothChanged, Reason: err.Error()}, nil
	case errors.Is(err, fs.ErrNotExist):
		return sandbox.Exit{Status: job.ExitNoSuchFile, Reason: err.Error()}, e.box.Err()
	}
	return sandbox.Exit{Status: 1, Reason: err.Error()}, e.box.Err()
}

// checkKept refuses a path that a workspace has only while it is live.
func (e *execution) checkKept() error {
	clean := path.Clean(e.box.Resolve(e.Live.Path)) + "/"
	for _, dir := range []string{"/tmp/", "/var/tmp/", "/dev/shm/"} {
		if !e.Live.InSandbox() && strings.HasPrefix(clean, dir) {
			return fmt.Errorf("only a live workspace keeps %s; use `playpen start` first, or a path in /work", dir)
		}
	}
	return nil
}

// put copies the job's files as cp does: into the path under their own name if it is a folder, and otherwise onto it.
// The job holds either one file, which is its entry, or the content of a folder.
func (e *execution) put(ctx context.Context) error {
	dest, isFile := cmp.Or(e.Live.Path, "."), e.Entry.Path != ""
	err := e.box.WithAccess(func(a sandbox.Access) error {
		intoFolder := strings.HasSuffix(dest, "/")
		if folder, err := a.OpenFolder(dest); err == nil {
			intoFolder = true
			folder.Close()
		}
		if intoFolder && isFile && e.Live.Name == "" {
			return errors.New("it is a folder; name the file to write")
		}
		if intoFolder {
			dest = strings.TrimSuffix(dest, "/") + "/" + e.Live.Name
		}
		if isFile {
			return nil
		}
		folder, err := workdir.MakeFolder(a, dest)
		if err == nil {
			folder.Close()
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", dest, workdir.Reason(err))
	}
	return e.Dir.Put(ctx, e.box, func(name string) string {
		if isFile {
			return dest
		}
		return strings.TrimSuffix(dest, "/") + "/" + name
	})
}

func (e *execution) get(ctx context.Context) error {
	isFolder, err := e.snapshot.AddPath(ctx, e.box, e.Live.Path)
	if err != nil {
		return fmt.Errorf("cannot copy %s: %w", e.box.Resolve(e.Live.Path), workdir.Reason(err))
	}
	e.result.Value = new([]byte(job.GotFile))
	if isFolder {
		e.result.Value = new([]byte(job.GotFolder))
	}
	return nil
}
