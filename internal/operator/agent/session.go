package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/storage"
)

// A Session is a model's use of one workspace, which it makes live if it can. It is for one goroutine at a time.
type Session struct {
	Call
	Policy    client.Policy
	Workspace string
	// Stateful runs Python blocks as cells, so that their variables last.
	Stateful bool
	// Source, if set, is a folder that each new workspace starts from.
	Source string
	Memory
}

// Memory is all that a Session learns as it goes. With it, another process can carry the session on.
type Memory struct {
	// Begun says that the workspace has been used, so that it must still be there.
	Begun bool `json:"begun"`
	// Started is the digest of the policy under which it was made live, and Plain says that it could not be.
	Started storage.Digest `json:"started,omitzero"`
	Plain   bool           `json:"plain"`
	// WasStopped says that it has turned out to be live no longer.
	WasStopped bool `json:"was_stopped"`
}

// RunBlock sends the files that add copies, and runs b. Add may be nil.
func (s *Session) RunBlock(
	ctx context.Context, b Block, to client.Destination, add AddFiles, answer *Answer,
) (result *client.Result, _ error) {
	seen, err := s.seen()
	if err != nil {
		return nil, err
	}
	files, err := newCopier(s.Client.Home, seen)
	if err != nil {
		return nil, err
	}
	defer files.close()
	if add != nil {
		if err := add(files); err != nil {
			return nil, err
		}
	}
	if b.isNamed() { // A name that cannot be saved is found before anything is signed.
		if err := files.addBlock(b); err != nil {
			return nil, err
		}
	}
	err = s.use(ctx, answer, func() (err error) {
		result, err = s.runBlock(ctx, b, to, files)
		return err
	})
	if err != nil && ctx.Err() != nil && result == nil {
		return cancelled(nil), nil
	}
	if err == nil {
		answer.noteNotSent(files)
		if err := s.recordBlock(ctx, files, result); err != nil {
			answer.Note(wordsNotSeen, err)
		}
	}
	return result, err
}

// seen returns what the workspace has been sent, which is nothing if it has yet to be made.
func (s *Session) seen() (Seen, error) {
	w, err := s.Client.FindWorkspace(s.Workspace)
	if refusal.IsWorkspaceGone(err) || err == nil && w.Destroyed != "" {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return readSeen(s.Client.Home, w.Workspace)
}

// recordBlock records the files that have gone with a block, and which of the user's files it has deleted.
func (s *Session) recordBlock(ctx context.Context, files *Copier, result *client.Result) error {
	if result.Run.Machine == "" || len(files.seen)+len(files.fresh) == 0 {
		return nil
	}
	return changeSeenAfterRun(ctx, s.Client.Home, result.Run, func(seen Seen) error {
		maps.Copy(seen, files.fresh)
		for name, exists := range existence(result.Outputs) {
			if version, known := seen[name]; known {
				version.Deleted = !exists
				seen[name] = version
			}
		}
		return nil
	})
}

func (s *Session) runBlock(ctx context.Context, b Block, to client.Destination, files *Copier) (*client.Result, error) {
	r := client.Request{Policy: s.Policy, Workspace: s.Workspace, Resume: s.Begun, Destination: to}
	if !s.Plain {
		r.Policy, r.OnlyLive = s.commandPolicy(), true
	}
	if s.Stateful && !s.Plain && b.Language == "python" {
		if err := s.sendBeforeCell(ctx, files); err != nil {
			return nil, err
		}
		return b.runAsCell(ctx, s.Call, r)
	}
	result, err := b.runAsScript(ctx, s.Call, r, files)
	if err == nil && result.Run.Machine != "" {
		s.Begun = true
	}
	return result, err
}

// sendBeforeCell records the files at once, since they stay in the workspace even if the cell never runs.
func (s *Session) sendBeforeCell(ctx context.Context, files *Copier) error {
	if len(files.fresh) == 0 {
		return s.send(ctx, files)
	}
	return s.changeSeen(ctx, func(seen Seen) error {
		err := s.send(ctx, files)
		if err == nil {
			maps.Copy(seen, files.fresh)
		}
		return err
	})
}

// send copies files into the workspace as a job of its own.
func (s *Session) send(ctx context.Context, files *Copier) error {
	if files.files == 0 {
		return nil
	}
	r := s.request(job.ActionPut, "")
	r.Target, r.SendAll = files.dest.Name()+"/.", true
	_, err := s.useFiles(ctx, r)
	if errors.As(err, new(*client.FileError)) {
		return BadBlockError{err}
	}
	return err
}

// SendChanges sends what is new in w to a workspace that somebody else has made live. It tells note of omissions.
// Calls take turns, since a second that sent the same file could undo an edit.
func (s *Session) SendChanges(ctx context.Context, w WorkDir, note func(string)) error {
	return s.changeSeen(ctx, func(seen Seen) error {
		files, err := newCopier(s.Client.Home, seen)
		if err != nil {
			return err
		}
		defer files.close()
		if err := w.CopyChanges(files); err != nil {
			return err
		}
		var answer Answer
		if answer.noteNotSent(files); answer.notes != "" {
			note(answer.notes)
		}
		if err := s.send(ctx, files); err != nil {
			return err
		}
		maps.Copy(seen, files.fresh)
		return nil
	})
}

// changeSeen changes the record of a workspace that exists.
func (s *Session) changeSeen(ctx context.Context, change func(Seen) error) error {
	w, err := s.Client.FindWorkspace(s.Workspace)
	if err != nil {
		return err
	}
	ctx, cancel := s.limit(ctx, job.DefaultTimeout)
	defer cancel()
	return changeSeen(ctx, s.Client.Home, w.Workspace, change)
}

// Reset removes the workspace, if it exists.
func (s *Session) Reset(ctx context.Context) error {
	err := s.Client.RemoveWorkspace(ctx, s.Workspace)
	if err != nil && !refusal.Is(err, refusal.NoSuchWorkspace) {
		return fmt.Errorf("cannot remove the workspace %s: %w", s.Workspace, err)
	}
	s.Memory = Memory{}
	return nil
}

// use calls do once the workspace is ready. If that has gone, the next use starts in a new one.
func (s *Session) use(ctx context.Context, answer *Answer, do func() error) error {
	attempt := func() error {
		if err := s.start(ctx, answer); err != nil {
			return err
		}
		return do()
	}
	err := attempt()
	if refusal.Is(err, refusal.NotLive) && !s.Plain { // None of it has run.
		s.WasStopped = true
		err = attempt()
	}
	if refusal.IsWorkspaceGone(err) {
		return cmp.Or(s.Reset(ctx), err)
	}
	return err
}
