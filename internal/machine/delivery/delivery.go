//go:build linux

// Package delivery takes a started run's logs, outcome and outputs to the host, over as many connections as it needs.
package delivery

import (
	"context"
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"playpen/internal/machine/uplink"
	"playpen/internal/machine/workdir"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/meter"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// A Host is one connection to the host, as an *uplink.Control is.
type Host interface {
	Send(m wire.Message) error
	Call(ctx context.Context, m wire.Message, reply any) error
	Put(ctx context.Context, grant wire.Grant, size int64, body io.Reader) error
	Done() <-chan struct{}
	IsCut() bool
}

// An Ending is how a job ended.
type Ending struct {
	Outcome job.Outcome
	Denied  []job.Denial
	// Connections and Value are as in wire.Report.
	Connections []job.Connection
	Value       *[]byte
}

// A Delivery takes one started run to the host. One goroutine uses it.
type Delivery struct {
	// Run is the run's ID, and Claim the secret under which it was started.
	Run, Claim string
	Logs       *Logs
	// Ended is closed once the job is over, Logs is finished, and Ending is set.
	Ended  <-chan struct{}
	Ending *Ending
	// Collect finds the outputs that fit in room bytes. It is called once at most, after Ended.
	Collect func(room int64) *workdir.Outputs
	// Reconnect waits for a live connection, and Cancel kills the job.
	Reconnect func() (Host, error)
	Cancel    func()
	Logf      func(format string, args ...any)

	outputs  *outputs
	uploaded map[storage.Ref]bool
}

// An uploadError is a failure of the bucket, which the host is told of so that the user can read it.
type uploadError struct{ error }

// Deliver streams the logs while the job runs, and then hands over its outputs. A cut
// connection does not disturb the job: delivery goes on from what the host has.
func (d *Delivery) Deliver(ctx context.Context, host Host, resume wire.Resume) error {
	retry := uplink.Backoff{Logf: func(format string, args ...any) { d.Logf("run "+d.Run+": "+format, args...) }}
	d.uploaded = map[storage.Ref]bool{}
	err := d.deliverOn(ctx, host, resume)
	for err != nil && !wire.IsFinal(err) && retry.Wait(ctx, err) {
		attach := wire.Start{Claim: d.Claim}
		if errors.As(err, new(uploadError)) {
			attach.Trouble = err.Error()
		}
		if host, err = d.Reconnect(); err != nil {
			break
		}
		resume = wire.Resume{}
		err = host.Call(ctx, wire.New(wire.OpAttach, d.Run, attach), &resume)
		if err == nil && !resume.Done {
			if resume.Cancel {
				d.Cancel()
			}
			err = d.deliverOn(ctx, host, resume)
		}
	}
	return err
}

func (d *Delivery) deliverOn(ctx context.Context, host Host, resume wire.Resume) error {
	if err := d.streamLogs(host, resume.Offsets); err != nil {
		return err
	}
	if d.outputs == nil {
		d.outputs = &outputs{Outputs: d.Collect(resume.Room), withMD5: !resume.NoMD5}
		d.outputs.hash(d.outputs.Skip)
	} else if !d.outputs.withMD5 && !resume.NoMD5 { // The host has another bucket now.
		d.outputs.withMD5 = true
		d.outputs.hash(func(string, error) {}) // The host notices if the list is no longer the same.
	}
	whole := resume.TakesWhole && d.outputs.size() <= wire.MaxWholeReport
	grants, err := d.report(ctx, host, whole)
	if err != nil || whole {
		return err
	}
	if err := d.upload(ctx, host, grants); err != nil {
		return err
	}
	err = host.Call(ctx, wire.New(wire.OpFinish, d.Run, nil), nil)
	if errors.As(err, new(*wire.Error)) {
		clear(d.uploaded) // The host lacks some piece, so the next attempt sends them all.
	}
	return err
}

// streamLogs returns once the job is over and both logs have been sent.
func (d *Delivery) streamLogs(host Host, at job.Offsets) error {
	buf := make([]byte, 64<<10)
	for ended := false; ; {
		before := at
		for _, stream := range job.Streams {
			n, err := d.Logs.files[stream].file.ReadAt(buf, at[stream])
			if n == 0 && !errors.Is(err, io.EOF) {
				return err
			} else if n == 0 {
				continue
			}
			m := wire.New(wire.OpLog, d.Run, wire.Log{Stream: stream, Offset: at[stream]})
			m.Data = buf[:n]
			if err := host.Send(m); err != nil {
				return err
			}
			at[stream] += int64(n)
		}
		if at != before {
			continue
		}
		if ended {
			return nil
		}
		select {
		case <-d.Logs.wrote:
		case <-d.Ended:
			ended = true
		case <-host.Done():
			return uplink.ErrCut
		}
	}
}

// report tells the host how the job ended and what it left, and returns the first grants.
// A whole report takes the outputs along, and needs none.
func (d *Delivery) report(ctx context.Context, host Host, whole bool) (grants wire.Grants, err error) {
	report := wire.Report{Outcome: d.Ending.Outcome, Pieces: d.outputs.pieces, Denied: d.Ending.Denied}
	report.Connections, report.Value = d.Ending.Connections, d.Ending.Value
	for stream, log := range d.Logs.files {
		report.Logs[stream] = log.hasher.Ref()
	}
	var pages []wire.Page
	for files := range slices.Chunk(d.outputs.Skipped(), wire.PageLength) {
		pages = append(pages, wire.Page{Skipped: files})
	}
	for files := range slices.Chunk(d.outputs.Files, wire.PageLength) {
		pages = append(pages, wire.Page{Outputs: files})
	}
	for files := range slices.Chunk(d.outputs.Deleted, wire.PageLength) {
		pages = append(pages, wire.Page{Deleted: files})
	}
	for i, page := range pages {
		if i == len(pages)-1 {
			report.Page = page
		} else if err := host.Call(ctx, wire.New(wire.OpDeclare, d.Run, page), nil); err != nil {
			return grants, err
		}
	}
	report.Searched, report.Whole = d.outputs.Searched, whole
	m := wire.New(wire.OpReport, d.Run, report)
	if !whole {
		err = host.Call(ctx, m, &grants)
		return grants, err
	}
	body := d.outputs.open(0, d.outputs.size())
	defer body.Close()
	if m.Data, err = io.ReadAll(body); err != nil {
		return grants, uploadError{err}
	}
	return grants, host.Call(ctx, m, nil)
}

// upload puts the pieces that have not gone yet, starting with the grants in hand.
func (d *Delivery) upload(ctx context.Context, host Host, grants wire.Grants) error {
	pieces := d.outputs.pieces
	var offset int64
	m := meter.Start(ctx, "uploading", d.outputs.size())
	defer m.End()
	for next := 0; next < len(pieces); next += len(grants.Grants) {
		if next > 0 {
			grants = wire.Grants{}
			if err := host.Call(ctx, wire.New(wire.OpGrant, d.Run, wire.GrantRequest{From: next}), &grants); err != nil {
				return err
			}
		}
		if len(grants.Grants) == 0 || len(grants.Grants) > len(pieces)-next {
			return errors.New("the host's grants do not fit the outputs")
		}
		var g errgroup.Group
		g.SetLimit(2)
		failed := make([]storage.Ref, len(grants.Grants))
		for i, grant := range grants.Grants {
			piece, from := pieces[next+i].Ref, offset
			offset += piece.Size
			if d.uploaded[piece] {
				m.Add(piece.Size)
				continue
			}
			d.uploaded[piece] = true // Equal pieces are one object.
			g.Go(func() error {
				body := d.outputs.open(from, piece.Size)
				defer body.Close()
				err := host.Put(ctx, grant, piece.Size, m.Reader(body))
				if err != nil {
					failed[i] = piece
				}
				return err
			})
		}
		if err := g.Wait(); err != nil {
			for _, piece := range failed {
				delete(d.uploaded, piece)
			}
			if host.IsCut() {
				return uplink.ErrCut
			}
			return uploadError{err}
		}
	}
	return nil
}
