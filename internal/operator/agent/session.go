package agent

import (
	"cmp"
	"context"
	"fmt"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
)

// A Session runs a model's blocks in one workspace. It is for one goroutine at a time.
type Session struct {
	Call
	Policy    client.Policy
	Workspace string
	Memory
}

// Memory is all that a Session learns as it goes. With it, another process can carry the session on.
type Memory struct {
	// Begun says that code has run in the workspace, so that it must still be there.
	Begun bool `json:"begun"`
	// Seen holds the stamps of the files of a WorkDir that need not be sent, or spoken of, again.
	Seen map[string]string `json:"seen"`
}

// RunBlock is Block.Run in the session's workspace. If that has gone, the next block starts in a new one.
func (s *Session) RunBlock(ctx context.Context, b Block, to client.Destination, add AddFiles) (*client.Result, error) {
	r := client.Request{Policy: s.Policy, Workspace: s.Workspace, Resume: s.Begun, Destination: to}
	result, err := b.Run(ctx, s.Call, r, add)
	if result != nil && result.Run.Machine != "" {
		s.Begun = true
	}
	if refusal.IsWorkspaceGone(err) {
		return result, cmp.Or(s.Reset(ctx), err)
	}
	return result, err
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

// A Turn is the blocks of one message.
type Turn struct {
	Blocks []RawBlock
	// Out is where outputs land. With SendOut, its files are sent to the workspace too.
	Out     string
	SendOut bool
	// Approve is asked about each block before it is signed, and Remember is called after each.
	Approve  func(Block) bool
	Remember func(Memory)
}

// A RawBlock is a block as the model wrote it. Its code may not be text.
type RawBlock struct {
	Code     []byte `json:"code"`
	Language string `json:"language"`
}

// Execute runs the blocks in order until one fails.
func (s *Session) Execute(ctx context.Context, t Turn) (exitCode int, text string) {
	var answer Answer
	for _, raw := range t.Blocks {
		exitCode = s.step(ctx, t, raw, &answer)
		t.Remember(s.Memory)
		if exitCode != 0 {
			break
		}
	}
	return exitCode, answer.Text("", "print less, or write it to a file")
}

func (s *Session) step(ctx context.Context, t Turn, raw RawBlock, answer *Answer) (exitCode int) {
	b, err := ParseBlock(string(raw.Code), raw.Language)
	if err != nil {
		return answer.AddFailure(err)
	}
	approved := ctx.Err() == nil && t.Approve(b)
	switch {
	case ctx.Err() != nil:
		answer.Note(wordsCancelled)
		return job.ExitCancelled
	case !approved:
		answer.Note(wordsNotApproved)
		return 1
	}
	dir := workDir{path: t.Out, seen: s.Seen}
	var addFiles AddFiles
	if t.SendOut {
		addFiles = dir.copyChanges
	}
	result, err := s.RunBlock(ctx, b, client.Destination{Out: t.Out}, addFiles)
	if err != nil {
		return answer.AddFailure(err)
	}
	if t.SendOut && result.Run.Machine != "" {
		s.Seen = dir.seenAfter(landed(result))
	}
	answer.NoteLeftOut(dir.leftOut)
	return answer.AddRun(result, s.Policy)
}

// landed returns the paths of the outputs that nothing was in the way of.
func landed(result *client.Result) (paths []string) {
	blocked := map[string]bool{}
	for _, b := range result.Landing.Blocked {
		blocked[b.Path] = true
	}
	for _, output := range result.Outputs.Outputs {
		if !blocked[output.Path] {
			paths = append(paths, output.Path)
		}
	}
	return paths
}
