package delivery

import (
	"context"
	"crypto/md5"
	"slices"
	"strings"

	"playpen/internal/host/control"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/bucket"
)

const (
	// grantsAtOnce keeps grants short-lived: a machine asks for more as it needs them.
	grantsAtOnce = 8
	// maxDeclared is about how much memory the lists of files of all of a machine's runs may take.
	maxDeclared = 20 << 20
)

// Answers that have a machine attach to a run again.
var (
	ErrNotAttached     = control.Retry("attach to the run first")
	ErrTooMuchDeclared = control.Retry("this machine has declared too many files at once; let other runs finish")
)

// AppendLog handles a log message.
func (ds *Deliveries) AppendLog(from *control.Session, m wire.Message) error {
	ds.mu.Lock()
	d := ds.open[m.Run]
	if d == nil || d.status.Holder != from || !d.status.Run.Open() || d.status.Sealing {
		ds.mu.Unlock()
		return ErrNotAttached
	}
	d.appending.Add(1)
	ds.mu.Unlock()
	defer d.appending.Done()

	if err := d.CheckTurn(m.Op); err != nil {
		return err
	}
	at, err := control.Decode[wire.Log](m)
	switch {
	case err != nil:
		return err
	case at.Stream != job.Stdout && at.Stream != job.Stderr:
		return wire.Final("there is no stream %d", at.Stream)
	case at.Offset < 0 || at.Offset > job.MaxLogSize-int64(len(m.Data)):
		return wire.Final("%s is over the limit of %s", at.Stream, text.Size(job.MaxLogSize))
	}
	err = d.logs[at.Stream].append(at.Offset, m.Data)
	ds.mu.Lock()
	defer ds.mu.Unlock()
	d.changed.Fire()
	return err
}

// Attach has the machine start its lists of files again, and returns how much of each log the host has.
func (d *Delivery) Attach() (have job.Offsets) {
	d.forgetUpload()
	for stream, log := range d.logs {
		have[stream] = log.size()
	}
	return have
}

func (d *Delivery) forgetUpload() {
	d.upload = &upload{}
	d.all.mu.Lock()
	defer d.all.mu.Unlock()
	delete(d.all.declared, d)
}

// CheckTurn refuses a message that does not belong to the present phase of the upload.
func (d *Delivery) CheckTurn(op wire.Op) error {
	needed := declaring
	if op == wire.OpGrant || op == wire.OpFinish {
		needed = reported
	}
	if d.upload.phase != needed {
		return wire.Final("a %s message is out of turn", op)
	}
	return nil
}

// Declare takes a page of the lists of files.
func (d *Delivery) Declare(page wire.Page) error {
	if err := d.upload.add(page); err != nil {
		return err
	}
	others := d.countDeclared()
	if others > 0 && others+d.upload.weight > maxDeclared {
		d.forgetUpload()
		return ErrTooMuchDeclared
	}
	return nil
}

// countDeclared notes the weight of d's lists, and returns the sum for the other runs of its machine.
func (d *Delivery) countDeclared() (others int) {
	d.all.mu.Lock()
	defer d.all.mu.Unlock()
	if d.all.open[d.id] == d {
		d.all.declared[d] = d.upload.weight
	}
	for other, weight := range d.all.declared {
		if other != d && other.status.Run.Machine == d.status.Run.Machine {
			others += weight
		}
	}
	return others
}

// Report checks a report of outputs that are to go to the bucket to, and has commit record it.
// If that fails, the machine must start its lists again. Data is what came with the report,
// and ours lists the connections that the host has made for the run.
func (d *Delivery) Report(
	r wire.Report, data []byte, ours []job.Connection, to bucket.Bucket, commit func(job.Report) error,
) (err error) {
	defer func() {
		if err != nil {
			d.forgetUpload()
		}
	}()
	if err := d.Declare(r.Page); err != nil {
		return err
	}
	u := d.upload
	for _, piece := range r.Pieces {
		mayLackMD5 := piece.MD5 == nil && to == d.all.Embedded
		if len(piece.MD5) != md5.Size && !mayLackMD5 {
			return wire.Final("a piece has no MD5 digest")
		}
		u.results.Pieces = append(u.results.Pieces, piece.Ref)
	}
	u.results.Denied = job.CheckedDenials(r.Denied)
	u.results.Connections = slices.Concat(ours, job.CheckedConnections(r.Connections))
	if r.Value != nil {
		value := (*r.Value)[:min(len(*r.Value), job.MaxValueSize)]
		u.results.Value = new(strings.ToValidUTF8(string(value), "\uFFFD"))
	}
	if err := u.results.Validate(); err != nil {
		return wire.Final("%v", err)
	}
	if r.Whole {
		if err := u.enclose(data); err != nil {
			return err
		}
	}
	if u.encoded, err = u.results.Encode(); err != nil {
		return err
	}
	u.phase, u.names, u.pieces, u.logs = reported, job.Names{}, r.Pieces, r.Logs
	return commit(job.Report{
		Outcome: r.Outcome, Results: storage.RefOf(u.encoded), OutputBytes: u.results.Size(), HostConnections: ours,
		Made: u.results.FirstNames(),
	})
}

// Grant returns grants for a few of the reported pieces, from that index on.
func (d *Delivery) Grant(ctx context.Context, to bucket.Bucket, from int) (grants wire.Grants, _ error) {
	pieces := d.upload.pieces
	if d.upload.enclosed != nil {
		return grants, wire.Final("a whole report gets no grants")
	}
	if from < 0 || from > len(pieces) {
		return grants, wire.Final("there is no piece %d", from)
	}
	for _, piece := range pieces[from:min(len(pieces), from+grantsAtOnce)] {
		url, header, err := to.Grant(ctx, d.id, piece.Ref, piece.MD5)
		if err != nil {
			return grants, err
		}
		grants.Grants = append(grants.Grants, wire.Grant{URL: url, Header: header})
	}
	return grants, nil
}
