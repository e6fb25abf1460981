package client

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
)

// Probe runs a small job of Playpen's own to its end, and lands nothing. It is an error if that does not succeed.
func (c *Client) Probe(ctx context.Context, r Request, tell func(string)) (none Report, _ error) {
	d, err := c.Prepare(ctx, r)
	if err != nil {
		return none, err
	}
	defer d.Close()
	f, err := c.Submit(ctx, d, tell)
	if err != nil {
		return none, err
	}
	defer f.Release()
	result := f.Attend(ctx)
	c.Deliver(ctx, result, Destination{Nowhere: true})
	if result.Err != nil {
		return none, result.Err
	}
	report := result.Report()
	if report.State != job.Succeeded {
		return none, errors.New(text.Clip(cmp.Or(report.Error, strings.TrimSpace(report.Stderr), string(report.State)), 400))
	}
	return report, nil
}
