package host

import (
	"crypto/md5"
	"errors"
	"fmt"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/tree"
)

// grantsAtOnce keeps grants short-lived: a machine asks for more as it needs them.
const grantsAtOnce = 8

// An upload is what a machine has declared of a run since it last attached to it.
type upload struct {
	names   job.Names
	results job.Results
	// weight is about how much memory those two take.
	weight int
	// Set by the report.
	encoded []byte
	pieces  []wire.Piece
	logs    job.Logs
}

// collect handles the messages that bring a started run's results in.
func (h *Host) collect(s *session, m wire.Message) (any, error) {
	l := s.runs[m.Run]
	if l == nil || !l.Open() || l.sealing {
		return nil, retry("attach to the run first")
	}
	if l.upload == nil {
		l.upload = &upload{}
	}
	var reply any
	var err error
	switch reported := l.upload.encoded != nil; {
	case m.Op == wire.OpLog && !reported:
		reply, err = decoded(m, func(b wire.Log) (any, error) { return nil, l.appendLog(b, m.Data) })
	case m.Op == wire.OpDeclare && !reported:
		reply, err = decoded(m, func(b wire.Page) (any, error) { return nil, h.declare(l, b) })
	case m.Op == wire.OpReport && !reported:
		reply, err = decoded(m, func(b wire.Report) (any, error) { return h.report(l, b) })
	case m.Op == wire.OpGrant && reported:
		reply, err = decoded(m, func(b wire.GrantRequest) (any, error) { return h.grant(l, b.From) })
	case m.Op == wire.OpFinish && reported:
		h.finish(l, func(err error) { h.reply(s, m, nil, err) })
		return nil, errAnsweredLater
	default:
		err = wire.Final("a %s message is out of turn", m.Op)
	}
	if wire.IsFinal(err) {
		h.lose(l, true, "the results from %s were rejected: %v", s.machine, err)
	}
	return reply, err
}

func (l *live) appendLog(at wire.Log, data []byte) error {
	if at.Stream != job.Stdout && at.Stream != job.Stderr {
		return wire.Final("there is no stream %d", at.Stream)
	}
	if at.Offset < 0 || at.Offset > job.MaxLogSize-int64(len(data)) {
		return wire.Final("%s is over the limit of %s", at.Stream, text.Size(job.MaxLogSize))
	}
	defer l.changed.fire()
	return l.logs[at.Stream].append(at.Offset, data)
}

func (h *Host) declare(l *live, page wire.Page) error {
	if err := l.upload.add(page); err != nil {
		return err
	}
	return h.checkDeclared(l)
}

// add takes a page of files. From here on, only the safe names are used.
func (u *upload) add(page wire.Page) error {
	// A skipped file beyond MaxSkipped is the one that sums up the rest.
	if len(u.results.Outputs)+len(page.Outputs) > job.MaxOutputs || len(u.results.Skipped)+len(page.Skipped) > job.MaxSkipped+1 {
		return wire.Final("more than %d outputs or %d skipped files were declared", job.MaxOutputs, job.MaxSkipped)
	}
	for _, f := range page.Outputs {
		output := job.Output{Ref: f.Content}
		var err error
		before, clip := u.names.Size(), tree.MaxPathBytes
		if u.weight > maxNamed {
			err, clip = errors.New("too many long names"), 40
		} else {
			output.Path, err = u.names.Safe(string(f.Name))
		}
		if err != nil {
			if len(f.Name) > tree.MaxPathBytes {
				return wire.Final("an output's path is over the limit of %d bytes", tree.MaxPathBytes)
			}
			// Escaping can take a fair name past the limits, and its bytes are still wanted.
			if output.Path, err = u.names.Safe(fmt.Sprintf("unnamed-%d", len(u.results.Outputs))); err != nil {
				return wire.Final("%v", err)
			}
		}
		if output.Path != string(f.Name) {
			output.EscapedFrom = text.Clip(string(f.Name), clip)
		}
		u.weight += weigh(output.Path, output.EscapedFrom) + u.names.Size() - before
		u.results.Outputs = append(u.results.Outputs, output)
	}
	for _, f := range page.Skipped {
		u.results.Skipped = append(u.results.Skipped, job.Skipped{Path: text.Clip(string(f.Name), 200), Reason: text.Clip(f.Reason, 200)})
		u.weight += 500
	}
	return nil
}

func (h *Host) report(l *live, r wire.Report) (any, error) {
	u := l.upload
	err := h.declare(l, r.Page)
	l.upload = nil // Unless all goes well, the machine starts its lists again.
	if err != nil {
		return nil, err
	}
	for _, piece := range r.Pieces {
		if len(piece.MD5) != md5.Size && (piece.MD5 != nil || h.bucketFor(l) != h.Embedded) {
			return nil, wire.Final("a piece has no MD5 digest")
		}
		u.results.Pieces = append(u.results.Pieces, piece.Ref)
	}
	u.results.Denied = job.CheckedDenials(r.Denied)
	if err := u.results.Validate(); err != nil {
		return nil, wire.Final("%v", err)
	}
	used, err := h.Ledger.Usage(l.Machine)
	if err != nil {
		return nil, err
	}
	// Runs that went side by side were promised the same room, so each may take what it was told.
	if size := u.results.Size(); l.Reported.State == "" && size > 0 && (size > l.room || used > h.MachineBudget+job.MaxOutputBytes) {
		return nil, h.overBudget(l.Machine)
	}
	if u.encoded, err = u.results.Encode(); err != nil {
		return nil, err
	}
	if err := h.advance(l, job.Report{Outcome: r.Outcome, Results: storage.RefOf(u.encoded), OutputBytes: u.results.Size()}, time.Now()); err != nil {
		return nil, err
	}
	u.names, u.pieces, u.logs, l.upload = job.Names{}, r.Pieces, r.Logs, u
	return h.grant(l, 0)
}

func (h *Host) grant(l *live, from int) (any, error) {
	pieces := l.upload.pieces
	if from < 0 || from > len(pieces) {
		return nil, wire.Final("there is no piece %d", from)
	}
	var grants wire.Grants
	for _, piece := range pieces[from:min(len(pieces), from+grantsAtOnce)] {
		url, header, err := h.bucketFor(l).Grant(h.ctx, l.ID, piece.Ref, piece.MD5)
		if err != nil {
			return nil, err
		}
		grants.Grants = append(grants.Grants, wire.Grant{URL: url, Header: header})
	}
	return grants, nil
}
