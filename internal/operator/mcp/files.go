package mcp

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"playpen/internal/operator/agent"
	"playpen/internal/protocol/text"
)

type readFileInput struct {
	Path   string `json:"path" jsonschema:"the file; a relative path starts at /work"`
	Offset int64  `json:"offset,omitempty" jsonschema:"the byte to start at"`
}

func (s *server) readFile(ctx context.Context, req *request, in readFileInput) (*reply, any, error) {
	return s.useSession(ctx, req, func(answer *agent.Answer) (*reply, error) {
		content, err := s.session.ReadFile(ctx, in.Path, answer)
		if err != nil {
			return nil, err
		}
		return show(bytes.NewReader(content), in.Path, int64(len(content)), in.Offset)
	})
}

type writeFileInput struct {
	Path    string `json:"path" jsonschema:"the file; a relative path starts at /work"`
	Content string `json:"content" jsonschema:"all of its text"`
}

func (s *server) writeFile(ctx context.Context, req *request, in writeFileInput) (*reply, any, error) {
	return s.useSession(ctx, req, func(answer *agent.Answer) (*reply, error) {
		err := s.session.WriteFile(ctx, in.Path, []byte(in.Content), answer)
		return say(fmt.Sprintf("Wrote %s to %.200q.", text.Size(int64(len(in.Content))), in.Path)), err
	})
}

type editFileInput struct {
	Path       string `json:"path" jsonschema:"the file; a relative path starts at /work"`
	OldText    string `json:"old_text" jsonschema:"the text to replace, exactly as it is; it must occur once"`
	NewText    string `json:"new_text" jsonschema:"the text to put in its place"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"replace old_text wherever it occurs"`
}

func (s *server) editFile(ctx context.Context, req *request, in editFileInput) (*reply, any, error) {
	return s.useSession(ctx, req, func(answer *agent.Answer) (*reply, error) {
		edit := agent.Edit{Old: in.OldText, New: in.NewText, All: in.ReplaceAll}
		places, err := s.session.EditFile(ctx, in.Path, edit, answer)
		return say(fmt.Sprintf("Changed %s in %.200q.", text.Count(places, "place"), in.Path)), err
	})
}

type diffInput struct {
	Offset int64 `json:"offset,omitempty" jsonschema:"the byte to start at"`
}

func (s *server) showDiff(ctx context.Context, req *request, in diffInput) (*reply, any, error) {
	return s.useSession(ctx, req, func(answer *agent.Answer) (*reply, error) {
		patch, err := s.session.Diff(ctx, answer)
		if err != nil || patch == "" {
			return say("Nothing has changed."), err
		}
		answer.Note("For the user: %s.", s.howToReview())
		return page(strings.NewReader(patch), int64(len(patch)), in.Offset)
	})
}
