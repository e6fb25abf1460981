package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/storage"
)

// SaveCopy puts what a job with ActionGet has brought at dest, as cp would. A file lands under the name that the user
// gave, or on stdout if dest is "-". The names within a folder are the machine's, and follow the rules for outputs.
func SaveCopy(ctx context.Context, c *Client, r *Result, dest string, stdout io.Writer) (err error) {
	from := r.Run.Live.Path
	name := path.Base(from)
	hasName := name != "." && name != ".." && name != "/"
	if hasName && dest != "-" && (isFolder(dest) || strings.HasSuffix(dest, "/")) {
		dest = filepath.Join(dest, name)
	}
	isFile := r.Outputs.Value != nil && *r.Outputs.Value == job.GotFile
	if isFile && len(r.Outputs.Outputs) == 1 {
		r.Outputs.Outputs[0].Path, r.Outputs.Outputs[0].EscapedFrom = dest, ""
	}
	switch {
	case isFile && len(r.Outputs.Outputs) != 1:
		return errors.New("the machine did not send exactly one file; try again")
	case isFile && dest == "-":
		return copyOnlyOutput(ctx, c, r, stdout)
	case isFile:
		return saveFile(dest, func(w io.Writer) error { return copyOnlyOutput(ctx, c, r, w) })
	case dest == "-":
		return fmt.Errorf("%s is a folder, and only a file can go to stdout; name a folder to copy it to", cmp.Or(from, "."))
	case IsHostFolder(dest, c.Home):
		return fmt.Errorf("%s is the host's own folder; name another", dest)
	}
	if err := os.MkdirAll(dest, 0o777); err != nil {
		return err
	}
	r.Landing, err = c.Land(ctx, r.Run.ID, r.Outputs, Destination{Out: dest})
	return cmp.Or(err, r.Incomplete)
}

func copyOnlyOutput(ctx context.Context, c *Client, r *Result, w io.Writer) error {
	return c.EachOutput(ctx, r, func(output job.Output, from storage.Source) error {
		return storage.Copy(ctx, w, from, output.Ref)
	})
}

// saveFile replaces a file in one step, once all of it has been checked. The new one has no execute bit, and is as
// private as the old. A link, a device or a pipe, such as /dev/stdout, is written to instead.
func saveFile(dest string, write func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	switch there, err := os.Lstat(dest); {
	case err != nil:
		if err := os.MkdirAll(filepath.Dir(dest), 0o777); err != nil {
			return err
		}
	case there.IsDir():
		return fmt.Errorf("%s is a folder; name the file to write", dest)
	case there.Mode().IsRegular():
		mode &= there.Mode()
	default:
		if err := write(io.Discard); err != nil {
			return err
		}
		device, err := os.OpenFile(dest, os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(device), device.Close())
	}
	draft, err := storage.NewDraft(dest, mode, write)
	if err != nil {
		return err
	}
	draft.Replace = true
	return draft.Publish()
}
