package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/bucket"
)

// finish checks what the machine uploaded, seals the run, and then calls done with Host.mu held.
func (h *Host) finish(l *live, done func(error)) {
	u, id := l.upload, l.ID
	h.seal(l, func(logs job.Logs) (job.Event, []bucket.Object, error) {
		if logs != u.logs {
			// A full disk leaves a log short, and a power cut wrong. The runner still has the whole of both.
			for stream, log := range l.logs {
				if logs[stream] != u.logs[stream] && logs[stream].Size >= u.logs[stream].Size {
					log.clear()
				}
			}
			return nil, nil, retry("the logs did not arrive whole; send them again")
		}
		results := bucket.Object{Ref: storage.RefOf(u.encoded), From: storage.Stream(bytes.NewReader(u.encoded))}
		if err := h.checkUploaded(id, u.results); err != nil {
			return nil, nil, err
		}
		if h.givenUp(l) { // The check can take minutes.
			return nil, nil, retry("the host has given this run up")
		}
		return job.Store{Logs: logs}, []bucket.Object{results}, nil
	}, func(err error) {
		if wire.IsFinal(err) {
			h.lose(l, true, "the results from %s were rejected: %v", l.Machine, err)
		} else if !errors.As(err, new(*wire.Error)) {
			h.blameBucket(l, err)
		}
		done(err)
	})
}

// givenUp reports whether l was lost for good since its sealing began. It takes Host.mu.
func (h *Host) givenUp(l *live) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return l.lossAfterSeal != nil && l.lossAfterSeal.ForGood
}

// checkUploaded hashes what is in the bucket, whatever the bucket itself checked.
func (h *Host) checkUploaded(id string, results job.Results) error {
	objects, err := h.Bucket.Objects(id)
	if err != nil {
		return err
	}
	err = storage.Split(h.ctx, objects, results.Pieces, len(results.Outputs), func(i int, from storage.Source) error {
		return storage.Copy(h.ctx, io.Discard, from, results.Outputs[i].Ref)
	})
	switch {
	case errors.As(err, new(*storage.MissingError)):
		return retry("a piece has not arrived")
	case errors.As(err, new(*storage.CorruptError)):
		return wire.Final("the outputs are not the bytes that were declared")
	}
	return err
}

// lose gives up on a started run, and keeps the output so far.
func (h *Host) lose(l *live, forGood bool, format string, args ...any) {
	reason := fmt.Sprintf(format, args...)
	if l.sealing {
		if l.lossAfterSeal == nil || !l.lossAfterSeal.ForGood {
			l.lossAfterSeal = &job.Lose{Reason: reason, ForGood: forGood}
		}
		return
	}
	l.tellToStop()
	if l.State == job.Lost { // It came back late. Its receipt and the logs in it stand.
		if err := h.advance(l, job.Lose{Logs: l.Logs, ForGood: forGood}, time.Now()); err != nil {
			h.logFor(l.Machine, "run %s: %v", l.ID, err)
		}
		h.drop(l)
		return
	}
	h.seal(l, func(logs job.Logs) (job.Event, []bucket.Object, error) {
		return job.Lose{Reason: reason, Logs: logs, ForGood: forGood}, nil, nil
	}, func(err error) {
		if err != nil {
			h.retryLater(l, err, func() { h.lose(l, forGood, "%s", reason) })
		}
	})
}

// An ending runs without Host.mu, given the logs as they are, and returns the event
// that ends a run and any more objects to store.
type ending func(job.Logs) (job.Event, []bucket.Object, error)

// seal stores a run's logs and its signed receipt, and only then records its end.
// It returns at once, and calls done later with Host.mu held.
func (h *Host) seal(l *live, end ending, done func(error)) {
	if h.ctx.Err() != nil {
		return
	}
	l.sealing = true
	run, detour := l.Run, l.holdup.detour
	h.work.Go(func() {
		event, now, err := h.store(run, l.logs, end, detour)
		h.mu.Lock()
		defer h.mu.Unlock()
		if err == nil {
			err = h.advance(l, event, now)
		}
		l.sealing = false
		if err != nil {
			h.arm(l)
		}
		loss := l.lossAfterSeal
		l.lossAfterSeal = nil
		done(err)
		switch {
		case h.runs[l.ID] != l:
		case loss != nil && l.Open():
			h.lose(l, loss.ForGood, "%s", loss.Reason)
		case err == nil:
			h.drop(l)
		default:
			// Not left to the timer, which a machine could beat to it with its next try.
			if at, giveUp := h.deadline(l); giveUp != nil && !time.Now().Before(at) {
				giveUp()
			}
		}
	})
}

func (h *Host) store(run job.Run, spools [len(job.Streams)]*spool, end ending, detour bool) (_ job.Event, now time.Time, err error) {
	var logs job.Logs
	var objects []bucket.Object
	for stream, log := range spools {
		if logs[stream], err = storage.Measure(log.reader()); err != nil {
			return nil, now, err
		}
		objects = append(objects, bucket.Object{Ref: logs[stream], From: storage.Stream(log.reader())})
	}
	event, more, err := end(logs)
	if err != nil {
		return nil, now, err
	}
	now = time.Now()
	if run, err = job.Advance(run, event, now); err != nil {
		return nil, now, err
	}
	receipt, _, err := h.Receipts.Sign(run.Receipt())
	if err != nil {
		return nil, now, err
	}
	to := h.Bucket
	if _, lost := event.(job.Lose); lost || detour { // No bucket that is down may hold up a reset or a cancel.
		to = h.Embedded
	}
	return event, now, to.Seal(h.ctx, run.ID, append(objects, more...), receipt)
}
