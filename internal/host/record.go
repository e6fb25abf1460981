package host

import (
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
)

// consequences returns the other records that change when a run goes from before to after.
func (h *Host) consequences(before, after job.Run, now time.Time) (records []ledger.Record) {
	started := before.Machine == "" && after.Machine != ""
	if w, ok := h.open(after.Workspace); ok && (started || after.State.Final()) {
		if w.LastUsed = now; started {
			w.Runs++
		}
		records = append(records, w)
	}
	switch {
	case after.Machine == "" || after.Machine == job.LocalMachine:
	case started:
		records = append(records, h.worn(after))
	case after.State == job.Lost && before.State != job.Lost && !h.revoked(after.Machine):
		m := h.machine(after.Machine)
		wear := m.wear
		wear.Dirty, wear.Dirtied, wear.Holder = true, m.sinceAccepted(), job.Workspace{}
		records = append(records, wear)
	}
	return records
}

// save records durably, and then remembers.
func (h *Host) save(records ...ledger.Record) error {
	err := h.Ledger.Save(records...)
	if err == nil {
		h.remember(records)
	}
	return err
}

func (h *Host) remember(records []ledger.Record) {
	for _, record := range records {
		switch r := record.(type) {
		case ledger.Workspace:
			h.workspaces[strings.ToLower(r.Name)] = r
		case ledger.Wear:
			h.machine(r.Machine).wear = r
		}
	}
}
