package console

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// printHelp prints the help of a program or a verb. The indented lines of a Description are its examples.
func printHelp(w io.Writer, _ string, subject any) {
	verb, _ := subject.(*cli.Command)
	if app, ok := subject.(*cli.App); ok {
		verb = &cli.Command{
			HelpName: app.Name, Usage: app.Usage, Description: app.Description, Flags: app.Flags, Subcommands: app.Commands,
		}
	}
	var prose, examples []string
	for line := range strings.SplitSeq(verb.Description, "\n") {
		if strings.HasPrefix(line, "  ") {
			examples = append(examples, line)
		} else if line != "Example:" {
			prose = append(prose, line)
		}
	}
	var verbs, flags [][]string
	for _, sub := range verb.VisibleCommands() {
		verbs = append(verbs, []string{"  " + sub.Name, sub.Usage})
	}
	for _, f := range ownFlags(verb) {
		spelling, usage := describeFlag(f)
		flags = append(flags, []string{"  " + spelling, usage})
	}
	form := []string{verb.HelpName, "[flags]", verb.ArgsUsage}
	if len(verbs) > 0 && verb.ArgsUsage == "" {
		form = []string{verb.HelpName, "[COMMAND]", "[flags]"}
	}
	fmt.Fprintf(w, "%s: %s\n", verb.HelpName, verb.Usage)
	section := func(title string, lines ...string) {
		body := strings.Trim(strings.Join(lines, "\n"), "\n")
		if body != "" && title != "" {
			fmt.Fprintf(w, "\n%s\n%s\n", paint(colourful(w), bold, title), body)
		} else if body != "" {
			fmt.Fprintf(w, "\n%s\n", body)
		}
	}
	section("Usage:", "  "+strings.TrimSpace(strings.Join(form, " ")))
	section("", slices.Compact(prose)...)
	section("Examples:", examples...)
	section("Commands:", layout{}.lines(verbs)...)
	section("Flags:", layout{}.lines(flags)...)
	if len(verbs) > 0 {
		section("", "Each command has its own --help.")
	}
}

// ownFlags returns the visible flags of a verb, without --help.
func ownFlags(verb *cli.Command) []cli.Flag {
	return slices.DeleteFunc(verb.VisibleFlags(), func(f cli.Flag) bool { return f == cli.HelpFlag })
}

// describeFlag returns how a flag is typed, such as "-r, --requirement FILE", and what it does.
func describeFlag(f cli.Flag) (spelling, usage string) {
	var names []string
	for _, name := range slices.Backward(f.Names()) {
		names = append(names, dashed(name))
	}
	spelling = strings.Join(names, ", ")
	doc, ok := f.(cli.DocGenerationFlag)
	if !ok {
		return spelling, ""
	}
	usage = strings.ReplaceAll(doc.GetUsage(), "`", "")
	if !doc.TakesValue() {
		return spelling, usage
	}
	if list, ok := f.(cli.DocGenerationSliceFlag); ok && list.IsSliceFlag() {
		usage += " (repeats)"
	}
	if fallback := strings.Trim(doc.GetDefaultText(), `"`); fallback != "" && fallback != "0" {
		usage += " (default: " + fallback + ")"
	}
	return spelling + " " + placeholder(doc), usage
}

// placeholder returns what a flag's usage calls its value.
func placeholder(f cli.DocGenerationFlag) string {
	if parts := strings.Split(f.GetUsage(), "`"); len(parts) >= 3 {
		return parts[1]
	}
	return "VALUE"
}
