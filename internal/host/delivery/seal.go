package delivery

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"playpen/internal/host/control"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/bucket"
)

// An End is the event that a stored receipt describes. The ledger must record it with the same time.
type End struct {
	Event job.Event
	At    time.Time
}

// SealResults checks what the machine uploaded, and stores the logs, the results and the receipt in the bucket to.
// The check can take minutes, so it then asks whether the run has been given up. The status must say Sealing.
func (d *Delivery) SealResults(ctx context.Context, run job.Run, to bucket.Bucket, givenUp func() bool) (End, error) {
	u := d.upload
	logs, objects, err := d.measureLogs()
	if err != nil {
		return End{}, err
	}
	if logs != u.logs {
		// A full disk leaves a log short, and a power cut leaves it wrong. The runner still has all of it.
		for stream, log := range d.logs {
			if logs[stream] != u.logs[stream] && logs[stream].Size >= u.logs[stream].Size {
				log.clear()
			}
		}
		return End{}, control.Retry("the logs did not arrive whole; send them again")
	}
	if err := d.checkUploaded(ctx); err != nil {
		return End{}, err
	}
	if givenUp() {
		return End{}, control.Retry("the host has given this run up")
	}
	for piece := range u.enclosed {
		objects = append(objects, bucket.Object{Ref: piece, From: storage.SourceFunc(u.copyEnclosed)})
	}
	results := bucket.Object{Ref: storage.RefOf(u.encoded), From: storage.Stream(bytes.NewReader(u.encoded))}
	return d.store(ctx, run, job.Store{Logs: logs}, to, append(objects, results))
}

// SealLoss stores the logs so far and the receipt of a lost run. It uses the embedded bucket,
// so that no bucket that is down can hold up a reset or a cancellation. The status must say Sealing.
func (d *Delivery) SealLoss(ctx context.Context, run job.Run, loss job.Lose) (End, error) {
	logs, objects, err := d.measureLogs()
	if err != nil {
		return End{}, err
	}
	loss.Logs = logs
	return d.store(ctx, run, loss, d.all.Embedded, objects)
}

func (d *Delivery) measureLogs() (logs job.Logs, objects []bucket.Object, err error) {
	d.appending.Wait() // A follower may be shown a write that began before the sealing, so the receipt must cover it.
	for stream, log := range d.logs {
		if logs[stream], err = storage.Measure(log.reader()); err != nil {
			return logs, nil, err
		}
		objects = append(objects, bucket.Object{Ref: logs[stream], From: storage.Stream(log.reader())})
	}
	return logs, objects, nil
}

var errNotDeclared = wire.Final("the outputs are not the bytes that were declared")

// checkUploaded hashes each output as it lies in the bucket. It hashes the pieces too,
// unless this host has done that as they arrived.
func (d *Delivery) checkUploaded(ctx context.Context) error {
	objects, err := d.all.Bucket.Objects(d.id)
	if err != nil {
		return err
	}
	if d.upload.enclosed != nil {
		objects = storage.SourceFunc(d.upload.copyEnclosed)
	} else if d.all.Bucket != d.all.Embedded {
		objects = storage.Checked(objects)
	}
	results := d.upload.results
	err = storage.Split(ctx, objects, results.Pieces, len(results.Outputs), func(i int, from storage.Source) error {
		return storage.Copy(ctx, io.Discard, from, results.Outputs[i].Ref)
	})
	switch {
	case errors.As(err, new(*storage.MissingError)):
		return control.Retry("a piece has not arrived")
	case errors.As(err, new(*storage.CorruptError)):
		return errNotDeclared
	}
	return err
}

func (d *Delivery) store(
	ctx context.Context, run job.Run, event job.Event, to bucket.Bucket, objects []bucket.Object,
) (End, error) {
	end := End{Event: event, At: time.Now()}
	run, err := job.Advance(run, event, end.At)
	if err != nil {
		return end, err
	}
	receipt, _, err := d.all.Receipts.Sign(run.Receipt())
	if err != nil {
		return end, err
	}
	return end, to.Seal(ctx, d.id, objects, receipt)
}
