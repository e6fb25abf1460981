package agent

import (
	"context"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/job"
)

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
	var addFiles AddFiles
	if t.SendOut {
		addFiles = WorkDir(t.Out).CopyChanges
	}
	result, err := s.RunBlock(ctx, b, client.Destination{Out: t.Out}, addFiles, answer)
	if err != nil {
		return answer.AddFailure(err)
	}
	exitCode = answer.AddRun(result, s.Policy)
	s.landBlock(ctx, b, result, t.Out, answer)
	if t.SendOut {
		if err := WorkDir(t.Out).Record(ctx, s.Client.Home, result); err != nil {
			answer.Note(wordsNotRecorded, err)
		}
	}
	return exitCode
}

// landBlock adds a block that has a name to the run's outputs. The machine does not return it, as it was an input.
func (s *Session) landBlock(ctx context.Context, b Block, result *client.Result, out string, answer *Answer) {
	_, changedItself := existence(result.Outputs)[b.Filename]
	if !b.isNamed() || result.Run.Machine == "" || changedItself {
		return
	}
	output, err := s.Client.LandOwn(context.WithoutCancel(ctx), out, b.Filename, []byte(b.Code))
	if err != nil {
		answer.Note(wordsNotBack, b.Filename, err)
		result.Landing.Blocked = append(result.Landing.Blocked, job.Skipped{Path: output.Path})
	}
	result.Outputs.Outputs = append(result.Outputs.Outputs, output)
}
