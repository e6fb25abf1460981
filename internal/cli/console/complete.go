package console

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/text"
)

// completeVerb is how the scripts in completion/ ask what may follow some words. The last
// word is the one being typed. Each line of the answer is a word, a tab, and a description.
const completeVerb = "__complete"

//go:embed completion
var completionScripts embed.FS

// A Candidate is a word that the shell may offer.
type Candidate struct{ Word, About string }

// Words returns candidates that need no description.
func Words(words ...string) (candidates []Candidate) {
	for _, word := range words {
		candidates = append(candidates, Candidate{Word: word})
	}
	return candidates
}

// CompletionCommand prints the script that completes all four programs.
func CompletionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print the script for tab completion in bash, zsh or fish",
		ArgsUsage: "bash|zsh|fish",
		Description: "Playpen's packages and `make install` set completion up for you. Otherwise, add one of the " +
			"lines below to your shell's start-up file.\n\n" +
			"  eval \"$(playpen completion bash)\"\n" +
			"  eval \"$(playpen completion zsh)\"\n" +
			"  playpen completion fish | source",
		Action: func(c *cli.Context) error {
			args, err := Args(c, 1, 1)
			if err != nil {
				return err
			}
			script, err := completionScripts.ReadFile("completion/playpen." + args[0])
			if err != nil {
				return Usage(c, "there is no completion for %q; name bash, zsh or fish", args[0])
			}
			_, err = c.App.Writer.Write(script)
			return err
		},
	}
}

func (p Program) complete(words []string) {
	if len(words) == 0 {
		return
	}
	before, typed, prefix := words[:len(words)-1], words[len(words)-1], ""
	if flag, value, ok := strings.Cut(typed, "="); ok && isFlag(flag) {
		before, typed, prefix = append(slices.Clone(before), flag), value, flag+"="
	} else if typed == "=" { // bash makes it a word of its own.
		typed = ""
	}
	for _, c := range p.candidates(slices.DeleteFunc(before, func(word string) bool { return word == "=" }), typed) {
		// A shell puts the word on the command line as it is.
		if strings.HasPrefix(c.Word, typed) && text.Quote(c.Word) == c.Word {
			fmt.Fprintf(p.App.Writer, "%s%s\t%s\n", prefix, c.Word, text.Line(c.About))
		}
	}
}

func (p Program) candidates(before []string, typed string) (found []Candidate) {
	verb, args := p.root(), 0
	var path, given []string
	for i := 0; i < len(before); i++ {
		word := before[i]
		switch {
		case args > 0 && slices.Contains(p.PassThrough, strings.Join(path, " ")):
		case needsValue(verb, word) && i == len(before)-1:
			return p.values(placeholder(FindFlag(verb, word).(cli.DocGenerationFlag)), word)
		case needsValue(verb, word):
			i++
		case isFlag(word):
			given = append(given, word)
		case args == 0 && verb.Command(word) != nil:
			verb, path = verb.Command(word), append(path, word)
		case i > 0 || word != "help":
			args++
		}
	}
	name, wanted := strings.Join(path, " "), strings.Fields(verb.ArgsUsage)
	switch {
	case args > 0 && slices.Contains(p.PassThrough, name):
	case strings.HasPrefix(typed, "-"):
		for _, f := range ownFlags(verb) {
			_, usage := describeFlag(f)
			found = append(found, Candidate{dashed(f.Names()[0]), usage})
		}
		found = append(found, Candidate{"--help", "show help"})
	case args < len(wanted):
		found = p.values(strings.Trim(wanted[args], "[]…"), append(given, name)...)
	case args == 0:
		for _, sub := range verb.VisibleCommands() {
			found = append(found, Candidate{sub.Name, sub.Usage})
		}
	}
	return found
}

// values lists what may stand for a placeholder of one of those verbs or flags.
func (p Program) values(placeholder string, owners ...string) []Candidate {
	if strings.Contains(placeholder, "|") && placeholder == strings.ToLower(placeholder) {
		return Words(strings.Split(placeholder, "|")...)
	}
	placeholder, _, _ = strings.Cut(placeholder, "[")
	for _, owner := range append(owners, "") {
		if list := p.Complete[strings.TrimSpace(owner+" "+placeholder)]; list != nil {
			return list()
		}
	}
	return nil
}
