package agent

import (
	"context"

	"playpen/internal/operator/client"
	"playpen/internal/operator/source"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/storage"
)

// start makes the workspace live, unless it is already or cannot be.
func (s *Session) start(ctx context.Context, answer *Answer) error {
	if s.Plain {
		return nil
	}
	r := client.Request{Policy: s.Policy, Workspace: s.Workspace, Resume: s.Begun}
	r.Live.Action, r.Timeout = job.ActionStart, ""
	policy, err := s.policyOf(ctx, r)
	if err != nil {
		return err
	}
	limits, err := s.Policy.Limits(job.Limits{TimeoutMS: job.DefaultTimeout.Milliseconds()})
	if err != nil {
		return err
	}
	ctx, cancel := s.limit(ctx, limits.Timeout())
	defer cancel()
	folder := ""
	switch {
	case s.Started == storage.Digest{}:
		folder = s.Source
	case s.WasStopped:
		answer.Note(wordsStartedAgain, wordsStopped)
	case s.Started == policy:
		return nil
	default:
		// The user has added to the wheel set, as a failed import advises. Only a new sandbox can have that.
		if err := s.Client.StopWorkspace(ctx, s.Workspace); err != nil && !refusal.Is(err, refusal.NoSuchWorkspace) {
			return err
		}
		answer.Note(wordsStartedAgain, wordsNewPackages)
	}
	run, err := source.Start(ctx, s.Client, r, folder, func(line string) { answer.Note("%s", line) })
	s.Begun = s.Begun || run.State == job.Succeeded
	switch {
	case refusal.Is(err, refusal.RunnerTooOld, refusal.TooManyLive) && folder == "":
		s.Plain = true
		answer.Note(wordsNotLive, err)
	case refusal.Is(err, refusal.BothChanged):
		answer.Note(wordsNewerEdits, err)
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return err
	}
	s.Started, s.WasStopped = policy, false
	return nil
}

// policyOf returns the digest of the policy that r would start a workspace under. It holds the pins of its packages.
func (s *Session) policyOf(ctx context.Context, r client.Request) (storage.Digest, error) {
	d, err := s.Client.Prepare(ctx, r)
	if err != nil {
		return storage.Digest{}, err
	}
	defer d.Close()
	return d.Job.LivePolicy().Digest(), nil
}

// commandPolicy returns what is left of the policy for a job in a workspace that has been started under it.
func (s *Session) commandPolicy() client.Policy {
	p := s.Policy
	return client.Policy{
		Local: p.Local, On: p.On, Wait: p.Wait, Timeout: p.Timeout, SecretValues: p.SecretValues, SecretFiles: p.SecretFiles,
		Labels: p.Labels,
	}
}

// request returns a job that acts on a path in the workspace. The model's timeout is not for those.
func (s *Session) request(action job.Action, path string) client.Request {
	r := client.Request{Policy: s.commandPolicy(), Workspace: s.Workspace, Live: job.Live{Action: action, Path: path}}
	r.Timeout, r.Nowhere = "", true
	return r
}
