package client

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// A Query chooses runs. Its values are as people write them, and an empty one chooses all.
type Query struct {
	State, On, Workspace, Since string
	Labels                      []string
	// Text has words that must each be somewhere in what a list shows of a run.
	Text string
	// Before and Limit are as in ledger.Filter.
	Before int64
	Limit  int
}

// Search returns the runs that q chooses, newest first.
func (c *Client) Search(q Query) ([]ledger.Found, error) {
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	f := ledger.Filter{
		Workspace: strings.TrimSpace(q.Workspace), Words: strings.Fields(q.Text), Before: q.Before, Limit: q.Limit,
	}
	var stateErr, sinceErr, labelErr error
	f.State, stateErr = parseState(q.State)
	f.Since, sinceErr = parseSince(strings.TrimSpace(q.Since))
	f.Labels, labelErr = job.ParseLabels(q.Labels)
	if err := cmp.Or(stateErr, sinceErr, labelErr); err != nil {
		return nil, err
	}
	if on := strings.TrimSpace(q.On); on != "" {
		f.Machines = []string{on} // It may have been revoked since.
		if plans, err := l.PlansFor(on); err == nil {
			f.Machines = nil
			for _, plan := range plans {
				f.Machines = append(f.Machines, plan.Machine)
			}
		}
	}
	return l.Runs.Search(f)
}

func parseState(written string) (job.State, error) {
	state := job.State(strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(written))))
	if state == "" || slices.Contains(job.States, state) {
		return state, nil
	}
	return "", fmt.Errorf("%.40q is not a state; give one of %s", written, strings.Trim(fmt.Sprint(job.States), "[]"))
}

// parseSince reads an age or a local time.
func parseSince(written string) (time.Time, error) {
	if written == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, written, time.Local); err == nil {
			return t, nil
		}
	}
	age, err := text.ParseDuration(written)
	if err != nil {
		return time.Time{}, fmt.Errorf("%.40q is neither an age nor a time; write it like 2h, 7d or 2027-01-31", written)
	}
	return time.Now().Add(-age), nil
}
