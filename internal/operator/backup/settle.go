package backup

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/bucket"
)

// Restored describes a backup that has been brought back.
type Restored struct {
	Made    time.Time `json:"made"`
	Results bool      `json:"results"`
	// Lost has the runs that were unfinished when it was made.
	Lost []string `json:"lost"`
	// Suspect has the machines that may have run an unconfined job since.
	Suspect []string `json:"suspect,omitempty"`
	// Keys are all that the host admits. One may have been revoked after the backup was made.
	Keys []Key `json:"keys"`
}

// A Key is one that the host admits.
type Key struct {
	Name string `json:"name"`
	// Kind is machine, image, stick or reader.
	Kind        string `json:"kind"`
	Fingerprint string `json:"key"`
}

// settle makes an unpacked host safe to start: whatever may have happened since its backup cannot happen again.
func settle(ctx context.Context, h home.Host, made header) (Restored, error) {
	restored := Restored{Made: made.Made, Results: made.Results, Lost: []string{}}
	config, err := h.Config()
	if err != nil {
		return restored, err
	}
	receipts, err := h.Keys().Signer(home.ReceiptKey)
	if err != nil {
		return restored, err
	}
	l, err := ledger.OpenIn(h)
	if err != nil {
		return restored, err
	}
	defer l.Close()
	if !made.Results && config.Bucket.Endpoint == "" {
		if err := l.Runs.ClearUsage(); err != nil {
			return restored, err
		}
	}
	unfinished, err := l.Runs.Unfinished()
	if err != nil {
		return restored, err
	}
	for _, run := range unfinished {
		if err := lose(ctx, h, l, receipts, run); err != nil {
			return restored, err
		}
		restored.Lost = append(restored.Lost, run.ID)
	}
	if restored.Suspect, err = suspectUnconfined(l); err != nil {
		return restored, err
	}
	if err := l.VoidInvitations(); err != nil {
		return restored, err
	}
	restored.Keys, err = admittedKeys(l)
	return restored, err
}

// lose ends a run that may have been executed since the backup, and notes on its machine that it may have been.
func lose(ctx context.Context, h home.Host, l *ledger.Ledger, receipts *signing.Signer, run job.Run) error {
	const reason = "this host was restored from a backup that was made before the run had finished; it was not run again"
	var event job.Event = job.Abandon{Reason: reason}
	empty := storage.RefOf(nil)
	if run.Open() {
		event = job.Lose{Reason: reason, Logs: job.Logs{empty, empty}}
	}
	now := time.Now()
	run, err := job.Advance(run, event, now)
	if err != nil {
		return err
	}
	if run.Machine != "" {
		receipt, _, err := receipts.Sign(run.Receipt())
		if err != nil {
			return err
		}
		logs := []bucket.Object{{Ref: empty, From: storage.Stream(strings.NewReader(""))}}
		if err := bucket.Dir(h.Bucket()).Seal(ctx, run.ID, logs, receipt); err != nil {
			return err
		}
	}
	machine := cmp.Or(run.Machine, run.On)
	if machine == "" || machine == job.LocalMachine || run.Machine == "" && !run.Unconfined {
		return l.Runs.Update(run)
	}
	histories, err := l.Histories()
	if err != nil {
		return err
	}
	history := histories[machine]
	history.Machine, history.Dirty, history.Dirtied = machine, true, now
	if run.Unconfined && history.TakenOver.IsZero() {
		history.TakenOver = run.Submitted
	}
	return l.Runs.Update(run, history)
}

// suspectUnconfined marks each machine that takes unconfined jobs as if it had run one.
// A pool's VMs start afresh anyway.
func suspectUnconfined(l *ledger.Ledger) (names []string, _ error) {
	members, membersErr := l.Members.Admitted()
	histories, historiesErr := l.Histories()
	plans, plansErr := l.Plans()
	if err := errors.Join(membersErr, historiesErr, plansErr); err != nil {
		return nil, err
	}
	for _, m := range members {
		seen, err := l.SightingOf(m.Name)
		if err != nil {
			return nil, err
		}
		history := histories[m.Name]
		inPool := slices.ContainsFunc(plans, func(p ledger.Plan) bool { return p.Machine == m.Name && p.Pool != "" })
		if inPool || slices.Contains(names, m.Name) || !seen.About.Unconfined && !history.Unconfined {
			continue
		}
		history.Machine, history.Dirty, history.Dirtied = m.Name, true, time.Now()
		history.TakenOver = cmp.Or(history.TakenOver, history.Dirtied)
		if err := l.Save(history); err != nil {
			return nil, err
		}
		names = append(names, m.Name)
	}
	return names, nil
}

func admittedKeys(l *ledger.Ledger) ([]Key, error) {
	members, err := l.Members.Admitted()
	keys := []Key{}
	for _, m := range members {
		public, err := ssh.ParsePublicKey(m.Key)
		if err != nil || m.Name == job.LocalMachine {
			continue
		}
		key := Key{Name: m.Name, Kind: "machine", Fingerprint: ssh.FingerprintSHA256(public)}
		switch {
		case m.Reader:
			key.Kind = "reader"
		case m.Rescue:
			key.Kind = "stick"
		case m.Role == ledger.Golden:
			key.Kind = "image"
		}
		keys = append(keys, key)
	}
	return keys, err
}
