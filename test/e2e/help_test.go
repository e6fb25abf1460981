//go:build linux

package e2e

import (
	"regexp"
	"strings"
	"testing"

	"playpen/internal/protocol/version"
)

var programNames = []string{"playpen", "playpen-serve", "playpen-runner", "playpen-reimage"}

// helpSection returns the entries under every heading that starts with title. A wrapped entry has only its first line.
func helpSection(help, title string) (entries []string) {
	for section := range strings.SplitSeq(help, "\n\n") {
		heading, body, _ := strings.Cut(section, ":\n")
		if heading != title && !strings.HasPrefix(heading, title+" for ") {
			continue
		}
		for line := range strings.Lines(body + "\n") {
			if strings.HasPrefix(line, "  ") && !strings.HasPrefix(line, "   ") {
				entries = append(entries, line)
			}
		}
	}
	return entries
}

// everyHelp returns every command of the four programs, in the order in which their help lists them, and the help of
// each.
func (r *rig) everyHelp() (commands []string, helps map[string]string) {
	helps = map[string]string{}
	var visit func(command string)
	visit = func(command string) {
		words := strings.Fields(command + " --help")
		commands, helps[command] = append(commands, command), r.start(words[0], words[1:]...).line()
		for _, line := range helpSection(helps[command], "Commands") {
			visit(command + " " + strings.Fields(line)[0])
		}
	}
	for _, program := range programNames {
		visit(program)
	}
	return commands, helps
}

func TestEveryVerbHasAnExample(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for _, program := range programNames {
		r.start(program, "--version").exits(0).prints(program + " " + version.String() + "\n")
	}
	_, helps := r.everyHelp()
	if helps["playpen wheels add"] != r.playpen("help", "wheels", "add").line() {
		t.Error("`help VERB` is not `VERB --help`")
	}
	for verb, help := range helps {
		if !regexp.MustCompile(`(?m)` + verb + `( |$)`).MatchString(strings.Join(helpSection(help, "Examples"), "")) {
			t.Errorf("`%s --help` has no example of it", verb)
		}
		// An example's flags are flags of the verb that it shows.
		for _, example := range regexp.MustCompile(`playpen[^|&;#\n]*`).
			FindAllString(strings.Join(helpSection(help, "Examples"), ""), -1) {
			words, n := strings.Fields(example), 1
			for n < len(words) && helps[strings.Join(words[:n+1], " ")] != "" {
				n++
			}
			flags := strings.Join(helpSection(helps[strings.Join(words[:n], " ")], "Flags"), "")
			for _, word := range words[n:] {
				if flag := regexp.MustCompile(`^--[a-z-]+`).FindString(word); flag != "" && !strings.Contains(flags, " "+flag+" ") {
					t.Errorf("`%s --help` shows `%s`, which has no flag %s", verb, example, flag)
				}
			}
		}
	}
}

func TestCompletionKnowsVerbsFlagsAndNames(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	id := decode[report](r.sh("true", "--json", "--workspace", "chat").exits(0)).ID
	r.playpen("publish", "--name", "report", r.write("a.sh", "true")).exits(0)
	for line, want := range map[string]string{
		"playpen ru": "run runs", "playpen help wheels l": "list", "playpen run --wat": "--watch",
		"playpen run --net ":   "none internet",
		"playpen show --json ": "last " + id, "playpen get last ": "", "playpen run --on ": "laptop",
		"playpen run --on=l":   "--on=laptop",
		"playpen run --on = l": "laptop", "playpen run --workspace ": "chat", "playpen run --published ": "report",
		"playpen unpublish ": "report",
		"playpen run ":       "", "playpen run a.sh --": "", "playpen invite ": "", "playpen completion z": "zsh",
		"playpen-reimage reset ": "laptop", "playpen-runner --jobs 2 fe": "fetch", "playpen-runner --gu": "",
	} {
		words := strings.Split(line, " ")
		var got []string
		for candidate := range strings.Lines(r.start(words[0], append([]string{"__complete"}, words[1:]...)...).line()) {
			got = append(got, strings.Split(candidate, "\t")[0])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
}
