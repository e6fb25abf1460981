package console

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestCompletionOffersOnlyPlainWords(t *testing.T) {
	var out strings.Builder
	p := Program{
		App: &cli.App{Writer: &out, Commands: []*cli.Command{{Name: "show", ArgsUsage: "ID"}}},
		Complete: map[string]func() []Candidate{"ID": func() []Candidate {
			return []Candidate{{"$(date)", ""}, {"a b", ""}, {"good", "one\nline\x1b[2J"}}
		}},
	}
	if p.complete([]string{"show", ""}); out.String() != "good\tone\\nline\\x1b[2J\n" {
		t.Errorf("it offers %q", &out)
	}
}
