package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/storage"
	"playpen/storage/tree"
)

// EachOutput calls do for each of a run's outputs, in order. Do must copy the output, whole, from that source.
func (c *Client) EachOutput(ctx context.Context, r *Result, do func(job.Output, storage.Source) error) error {
	objects, err := c.Bucket.Objects(r.Run.ID)
	if err != nil {
		return err
	}
	m := meter.Start(ctx, "saving", r.Outputs.Size())
	defer m.End()
	outputs := r.Outputs.Outputs
	return storage.Split(ctx, m.Source(objects), r.Outputs.Pieces, len(outputs), func(i int, from storage.Source) error {
		return do(outputs[i], from)
	})
}

// ReadOutput returns the last of a run's outputs, which is what ActionRead has read, or a job's answer.
func (c *Client) ReadOutput(ctx context.Context, r *Result) ([]byte, error) {
	outputs := r.Outputs.Outputs
	if len(outputs) == 0 || outputs[len(outputs)-1].Size > job.MaxReadSize {
		return nil, errors.New("the machine's answer is missing or too long; see `playpen show " + r.Run.ID + "`")
	}
	var data bytes.Buffer
	err := c.EachOutput(ctx, r, func(output job.Output, from storage.Source) error {
		if output != outputs[len(outputs)-1] {
			return storage.Copy(ctx, io.Discard, from, output.Ref)
		}
		return storage.Copy(ctx, &data, from, output.Ref)
	})
	return data.Bytes(), err
}

// ReadAnswer decodes a run's job.AnswerFile.
func (c *Client) ReadAnswer(ctx context.Context, r *Result, answer any) error {
	data, err := c.ReadOutput(ctx, r)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, answer); err != nil {
		return fmt.Errorf("the machine's answer is not valid, so do not trust that machine: %w", err)
	}
	return nil
}

// ReadListing returns the answer of ActionList. No name in it can lead out of a folder that it is joined to.
func (c *Client) ReadListing(ctx context.Context, r *Result) (listing []job.FileInfo, _ error) {
	if err := c.ReadAnswer(ctx, r, &listing); err != nil {
		return nil, err
	}
	return listing, checkListing(listing)
}

func checkListing(listing []job.FileInfo) error {
	for _, info := range listing {
		if tree.CheckPath(info.Name) != nil || strings.Contains(info.Name, "/") {
			return fmt.Errorf("the machine has listed a file named %.80q, which no folder "+
				"can hold, so do not trust that machine", info.Name)
		}
	}
	return nil
}

// A FileError says that an action has failed because of the file at its path, and not because of Playpen.
type FileError struct {
	// Errno is the machine's name for the error, such as ENOENT. It is empty if no system call has failed.
	Errno   string
	Message string
}

func (e *FileError) Error() string { return e.Message }

// FileFailure is Failure for a job that only uses files. It returns a *FileError if the machine has blamed the file.
func (r *Result) FileFailure() error {
	err := r.Failure()
	if err == nil || r.Run.State != job.Failed || r.Run.Outcome.ExitCode > job.ExitNoSuchFile {
		return err
	}
	failure := &FileError{Message: err.Error()}
	if r.Outputs.Value != nil {
		failure.Errno = *r.Outputs.Value
	} else if r.Run.Outcome.ExitCode == job.ExitNoSuchFile {
		failure.Errno = "ENOENT"
	}
	return failure
}

// CopyOutput writes one of a run's outputs, by its place in the list, and checks it.
// It reads only the pieces that hold it.
func (c *Client) CopyOutput(ctx context.Context, w io.Writer, id string, results job.Results, place int) error {
	objects, err := c.Bucket.Objects(id)
	if err != nil {
		return err
	}
	output := results.Outputs[place]
	start := job.Results{Outputs: results.Outputs[:place]}.Size()
	part := storage.SourceFunc(func(ctx context.Context, w io.Writer, _ storage.Ref) error {
		window := &window{w: w, skip: start, left: output.Size}
		for _, piece := range results.Pieces {
			if window.skip >= piece.Size {
				window.skip -= piece.Size
			} else if window.left > 0 {
				if err := objects.CopyTo(ctx, window, piece); err != nil && window.left > 0 {
					return err
				}
			}
		}
		return nil
	})
	return storage.Copy(ctx, w, part, output.Ref)
}

// A window passes on a part of what is written to it, and then stops the writer.
type window struct {
	w          io.Writer
	skip, left int64
}

func (w *window) Write(p []byte) (int, error) {
	skipped := min(int64(len(p)), w.skip)
	w.skip -= skipped
	n, err := w.w.Write(p[skipped:][:min(int64(len(p))-skipped, w.left)])
	if w.left -= int64(n); err == nil && w.left == 0 {
		err = errEnough
	}
	return int(skipped) + n, err
}
