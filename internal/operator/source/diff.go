package source

import (
	"context"
	"fmt"
	"io"
	"slices"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage"
	"playpen/storage/tree"
)

// A Diff is how a workspace differs from what it was sent. It can be read until its Source is closed.
type Diff struct {
	Changes []tree.Change
	content storage.Source
}

// Diff asks the machine for the workspace's changes, and checks them. It leaves what Apply writes as it is.
func (s *Source) Diff(ctx context.Context) (Diff, error) {
	d := Diff{content: s.client.Share.Blobs()}
	baseline := job.Baseline{Entries: s.base.Entries(), Ignored: s.record.Rules}
	result, _, err := run(ctx, s.client, s.request(job.ActionChanges, baseline), s.note)
	if err != nil {
		return d, err
	}
	if i := slices.IndexFunc(result.Outputs.Skipped, job.Skipped.Dropped); i >= 0 {
		dropped := result.Outputs.Skipped[i]
		const format = "the diff would be incomplete, because of %s (%s); remove that in the workspace or make it " +
			"readable, or list it in your .gitignore and start with --from again"
		return d, fmt.Errorf(format, text.Clip(dropped.Path, 200), text.Clip(dropped.Reason, 200))
	}
	var answer job.Changes
	if err := s.client.ReadAnswer(ctx, result, &answer); err != nil {
		return d, err
	}
	var leftOut []job.Skipped
	if d.Changes, leftOut, err = s.check(answer, result.Outputs.Outputs); err != nil {
		return d, fmt.Errorf("the machine's list of changes is not valid, so do not trust that machine: %w", err)
	}
	var names []string
	for _, skipped := range leftOut {
		names = append(names, text.Clip(skipped.Path, 200)+" ("+text.Clip(skipped.Reason, 200)+")")
	}
	if len(names) > 0 {
		s.note("left out of the diff: " + nameSome(names, ", "))
	}
	return d, s.keepContent(ctx, result)
}

// check returns the changes that may be shown and applied, and why others may not.
func (s *Source) check(answer job.Changes, outputs []job.Output) ([]tree.Change, []job.Skipped, error) {
	now, err := s.base.With(answer.Changes)
	if err != nil {
		return nil, nil, err
	}
	delivered := map[storage.Ref]bool{}
	for _, output := range outputs {
		delivered[output.Ref] = true
	}
	changes, leftOut := []tree.Change{}, answer.LeftOut
	for _, c := range tree.Compare(s.base, now) {
		// Otherwise a machine could have any file of the share shown, by its digest.
		if c.New.IsFile() && c.New.Content != c.Old.Content && !delivered[c.New.Content] {
			return nil, nil, fmt.Errorf("the content of %.200q is missing", c.Path)
		}
		if !c.Old.Exists() && s.record.Rules.Ignores(c.Path, false) {
			continue
		}
		if reason := whyUnsafe(c, now); reason != "" {
			leftOut = append(leftOut, job.Skipped{Path: c.Path, Reason: reason})
		} else {
			changes = append(changes, c)
		}
	}
	return changes, leftOut, nil
}

// keepContent copies a run's outputs into the share, where they outlast the run.
func (s *Source) keepContent(ctx context.Context, result *client.Result) error {
	if err := s.client.CheckSpace(); err != nil {
		return err
	}
	batch, err := s.client.Share.Blobs().Begin()
	if err != nil {
		return err
	}
	defer batch.Discard()
	err = s.client.EachOutput(ctx, result, func(output job.Output, from storage.Source) error {
		wasRead := false
		noting := storage.SourceFunc(func(ctx context.Context, w io.Writer, ref storage.Ref) error {
			wasRead = true
			return from.CopyTo(ctx, w, ref)
		})
		if output.Path != job.AnswerFile {
			if err := batch.Add(ctx, noting, output.Ref); err != nil || wasRead {
				return err
			}
		}
		return storage.Copy(ctx, io.Discard, from, output.Ref)
	})
	if err != nil {
		return err
	}
	return batch.Commit()
}

// Remember records that the user has been shown d, so that it is what Apply writes. Never call it for a model.
func (s *Source) Remember(d Diff) error {
	s.record.Shown, s.record.Merged = d.Changes, nil
	return s.save()
}

// Forget takes Remember back, for a diff that could not be shown after all.
func (s *Source) Forget() error { return s.Remember(Diff{}) }

// HasShown reports whether the user has been shown a diff that has not been applied.
func (s *Source) HasShown() bool { return s.record.Shown != nil }
