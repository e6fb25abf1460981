package mcp

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"playpen/internal/job"
	"playpen/internal/text"
)

// What the model reads. python/src/playpen/_words.py says the same through the adapters.
const (
	maxText  = 16 << 10
	maxNotes = 4 << 10
	maxNames = 2 << 10
	few      = 5

	wordsCut  = "\n[playpen: output cut here; read_output has more]\n"
	wordsGone = "the code did not run, as the workspace was destroyed: it was removed or idle, or its machine reset. " +
		"The next run starts in a new one. Install your packages and write your files again"
	wordsFailure = "the code could not be run: %w. Changing the code will not help; tell the user"
	wordsImage   = "a PNG or JPEG of at most 3 MiB and 8000 pixels a side"
)

var advice = map[job.State]string{
	job.TimedOut:    "The code was stopped at its time limit (%s). Do less in one run, and save progress to a file.",
	job.OutOfMemory: "The code was killed at its memory limit (%s). Hold less in memory: work in smaller pieces.",
	job.OutOfDisk:   "The code was killed at its disk limit (%s). Delete files that you do not need, and write less.",
	job.Lost:        "Contact with the machine was lost (%s). The code may have run in part; check before you repeat it.",
}

// explain returns what the output alone would not tell the model.
func explain(r report, internet bool) (notes []string) {
	if format := advice[r.State]; format != "" {
		notes = append(notes, fmt.Sprintf(format, cmp.Or(r.Error, string(r.State))))
	} else if r.Error != "" {
		notes = append(notes, r.Error)
	}
	if names := r.leftOut.String(); names != "" {
		notes = append(notes, "Not sent: "+names+". Name an ignored file itself to send it. "+
			"Only the user can allow credentials, with !NAME in .playpenignore.")
	}
	// What a program that ignores the proxy says of the sandbox's network.
	offline := regexp.MustCompile("Network is unreachable|Temporary failure in name resolution|Could not resolve host")
	if len(r.Denied) > 0 || !internet && r.State != job.Succeeded && offline.MatchString(r.Stderr+r.Stdout) {
		targets, joint := "", " to "
		for _, d := range r.Denied[:min(len(r.Denied), few)] {
			targets, joint = targets+joint+d.Target, ", "
		}
		notes = append(notes, "The sandbox blocks network access"+targets+" on purpose, so trying again will not help. Use what is here, or ask the user to allow it.")
	}
	for i, skipped := range r.Skipped {
		if i == few {
			return append(notes, "More files were not brought back.")
		}
		notes = append(notes, fmt.Sprintf("Not brought back: %s (%s)", skipped.Path, skipped.Reason))
	}
	return notes
}

// describe returns at most maxText bytes: how the run ended, its output, the notes, and its files' names.
func describe(r report, notes []string) string {
	start, end := headline(r.Summary)+"\n", ""
	for _, note := range notes {
		end += "[playpen] " + note + "\n"
	}
	if end = clip(end, maxNotes); len(r.Outputs) > 0 {
		end += "[playpen] Files that came back: " + names(r.Outputs) + "\n"
	}
	output := clip(r.Stderr+r.Stdout, maxText-len(start)-len(end)-1)
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return start + output + end
}

func names(outputs []job.Output) string {
	var names []string
	room := maxNames
	for i, output := range outputs {
		if room -= len(output.Path) + 2; room < 0 {
			names = append(names, fmt.Sprintf("and %d more", len(outputs)-i))
			break
		}
		names = append(names, output.Path)
	}
	return strings.Join(names, ", ")
}

func clip(s string, limit int) string {
	if s = harmless(s); len(s) <= limit {
		return s
	}
	half := (limit - len(wordsCut)) / 2
	return strings.ToValidUTF8(s[:half]+wordsCut+s[len(s)-half:], "")
}

// harmless returns s as UTF-8 that a client can print on a terminal.
func harmless(s string) string {
	s = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`).ReplaceAllString(s, "")
	return strings.Map(func(r rune) rune {
		if text.Active(r) && r != '\n' && r != '\t' {
			return utf8.RuneError
		}
		return r
	}, strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(s))
}
