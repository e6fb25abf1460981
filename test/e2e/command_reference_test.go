//go:build linux

package e2e

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var writeReference = flag.Bool("write-reference", false, "write the reference of commands instead of checking it")

const (
	commandReference = "../../docs/reference/commands.md"
	referenceOpening = "# Commands\n\n" +
		"This page holds the `--help` of every command. It is generated from the programs by `make reference`, so do not\n" +
		"edit it by hand. [Concepts](../concepts.md) explains the words that it uses.\n\n"
)

// referencePage returns the page as the programs now give it: a table of their commands, and then the help of each.
func (r *rig) referencePage() string {
	commands, helps := r.everyHelp()
	index, sections := "| Program | Commands |\n|---|---|\n", ""
	link := func(words, command string) string {
		return fmt.Sprintf("[`%s`](#%s)", words, strings.ReplaceAll(command, " ", "-"))
	}
	for _, program := range programNames {
		var links []string
		for _, command := range commands {
			if verb, ok := strings.CutPrefix(command, program+" "); ok {
				links = append(links, link(verb, command))
			}
		}
		index += fmt.Sprintf("| %s | %s |\n", link(program, program), strings.Join(links, ", "))
	}
	for _, command := range commands {
		sections += fmt.Sprintf("\n## %s\n\n```text\n%s\n```\n", command, helps[command])
	}
	return referenceOpening + index + sections
}

func TestCommandReferenceIsCurrent(t *testing.T) {
	t.Parallel()
	want := newRig(t).referencePage()
	if *writeReference {
		check(t, os.WriteFile(commandReference, []byte(want), 0o644))
	}
	got := string(must(os.ReadFile(commandReference))(t))
	const end = "(the end of the page)"
	gotLines, wantLines := strings.Split(got+end, "\n"), strings.Split(want+end, "\n")
	for i := range min(len(gotLines), len(wantLines)) {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("docs/reference/commands.md differs from --help at line %d; run `make reference`\npage: %s\nhelp: %s",
				i+1, gotLines[i], wantLines[i])
		}
	}
}
