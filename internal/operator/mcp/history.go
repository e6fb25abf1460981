package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
)

const maxListed = 50

func (s *server) record(run client.Summary) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.runs, func(known client.Summary) bool { return known.ID == run.ID }); i >= 0 {
		s.runs[i] = run
	} else {
		s.runs = append(s.runs, run)
	}
}

// ownRun returns the ID of one of this session's runs. The host's other runs are not the model's to read.
func (s *server) ownRun(name string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range slices.Backward(s.runs) {
		if name == run.ID || name == "" || name == "last" {
			return run.ID, nil
		}
	}
	return "", fmt.Errorf("this session has no run %.40q; list_runs shows those that it has", cmp.Or(name, "last"))
}

func (s *server) listRuns(context.Context, *request, struct{}) (*reply, any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for _, run := range slices.Backward(s.runs) {
		if len(lines) == maxListed {
			lines = append(lines, fmt.Sprintf("and %d earlier", len(s.runs)-maxListed))
			break
		}
		lines = append(lines, fmt.Sprintf("%s, submitted %s: %s", headline(run), run.Submitted.Format(time.RFC3339),
			text.Clip(text.Command(run.Command), 100)))
	}
	return say(cmp.Or(strings.Join(lines, "\n"), "There are no runs yet.")), nil, nil
}

func headline(run client.Summary) string {
	if run.ExitCode == nil {
		return fmt.Sprintf("Run %s: not known to have ended", run.ID)
	}
	return fmt.Sprintf("Run %s: %s, exit code %d", run.ID, run.State, *run.ExitCode)
}
