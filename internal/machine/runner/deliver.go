//go:build linux

package runner

import (
	"errors"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
)

type uploadError struct{ error }

// deliver streams the logs while the job runs, and then hands over its outputs. A
// cut connection does not disturb the job: delivery goes on from what the host has.
func (t *task) deliver(c *uplink.Control, resume wire.Resume) error {
	retry := backoff{logf: func(format string, args ...any) { t.Logf("run "+t.id+": "+format, args...) }}
	t.uploaded = map[storage.Ref]bool{}
	err := t.deliverOn(c, resume)
	for err != nil && !wire.IsFinal(err) && retry.wait(t.links, err) {
		attach := wire.Start{Claim: t.claim}
		if errors.As(err, new(uploadError)) {
			attach.Trouble = err.Error()
		}
		if c, err = t.connection(); err != nil {
			break
		}
		resume = wire.Resume{}
		if err = c.Call(t.links, wire.New(wire.OpAttach, t.id, attach), &resume); err == nil && !resume.Done {
			if resume.Cancel {
				t.stop(errCancelled)
			}
			err = t.deliverOn(c, resume)
		}
	}
	return err
}

func (t *task) deliverOn(c *uplink.Control, resume wire.Resume) error {
	if err := t.streamLogs(c, resume.Offsets); err != nil {
		return err
	}
	if t.outputs == nil {
		t.outputs = t.scratch.collect(t.order.Collect, resume.Room, !resume.NoMD5)
	} else if !t.outputs.withMD5 && !resume.NoMD5 { // The host has another bucket now.
		t.outputs.withMD5 = true
		t.outputs.cut(func(string, error) {}) // The host notices if the list is no longer the same.
	}
	report := wire.Report{Outcome: t.outcome, Pieces: t.outputs.pieces, Denied: t.denied}
	for stream, log := range t.logs {
		report.Logs[stream] = log.hasher.Ref()
	}
	var pages []wire.Page
	for files := range slices.Chunk(t.outputs.skipped, wire.PageLength) {
		pages = append(pages, wire.Page{Skipped: files})
	}
	for files := range slices.Chunk(t.outputs.files, wire.PageLength) {
		pages = append(pages, wire.Page{Outputs: files})
	}
	for i, page := range pages {
		if i == len(pages)-1 {
			report.Page = page
		} else if err := c.Call(t.links, wire.New(wire.OpDeclare, t.id, page), nil); err != nil {
			return err
		}
	}
	var grants wire.Grants
	if err := c.Call(t.links, wire.New(wire.OpReport, t.id, report), &grants); err != nil {
		return err
	}
	if err := t.upload(c, grants); err != nil {
		return err
	}
	err := c.Call(t.links, wire.New(wire.OpFinish, t.id, nil), nil)
	if errors.As(err, new(*wire.Error)) {
		clear(t.uploaded) // The host misses something.
	}
	return err
}

// streamLogs returns once the job is over and both logs have been sent.
func (t *task) streamLogs(c *uplink.Control, at job.Offsets) error {
	buf := make([]byte, 64<<10)
	for {
		over, before := ended(t.over), at
		for _, stream := range job.Streams {
			n, err := t.logs[stream].file.ReadAt(buf, at[stream])
			if n == 0 && !errors.Is(err, io.EOF) {
				return err
			} else if n == 0 {
				continue
			}
			m := wire.New(wire.OpLog, t.id, wire.Log{Stream: stream, Offset: at[stream]})
			m.Data = buf[:n]
			if err := c.Send(m); err != nil {
				return err
			}
			at[stream] += int64(n)
		}
		if at != before {
			continue
		}
		if over {
			return nil
		}
		select {
		case <-t.wrote:
		case <-t.over:
		case <-c.Done():
			return uplink.ErrCut
		}
	}
}

// upload puts the pieces that have not gone yet, starting with the grants in hand.
func (t *task) upload(c *uplink.Control, grants wire.Grants) error {
	pieces, offset := t.outputs.pieces, int64(0)
	m := t.startUploadMeter()
	defer m.End()
	for next := 0; next < len(pieces); {
		if next > 0 {
			grants = wire.Grants{}
			if err := c.Call(t.links, wire.New(wire.OpGrant, t.id, wire.GrantRequest{From: next}), &grants); err != nil {
				return err
			}
		}
		if len(grants.Grants) == 0 || len(grants.Grants) > len(pieces)-next {
			return errors.New("the host's grants do not fit the outputs")
		}
		var g errgroup.Group
		g.SetLimit(2)
		failed := make([]bool, len(grants.Grants))
		for i, grant := range grants.Grants {
			piece, from := pieces[next+i].Ref, offset
			if offset += piece.Size; t.uploaded[piece] {
				m.Add(piece.Size)
				continue
			}
			t.uploaded[piece] = true // Equal pieces are one object.
			g.Go(func() error {
				body := t.outputs.open(from, piece.Size)
				defer body.Close()
				err := c.Put(t.links, grant, piece.Size, m.Reader(body))
				failed[i] = err != nil
				return err
			})
		}
		if err := g.Wait(); err != nil {
			for i := range failed {
				if failed[i] {
					delete(t.uploaded, pieces[next+i].Ref)
				}
			}
			if ended(c.Done()) {
				return uplink.ErrCut
			}
			return uploadError{err}
		}
		next += len(grants.Grants)
	}
	return nil
}
