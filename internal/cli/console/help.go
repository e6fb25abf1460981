package console

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/text"
)

// helpWidth is the most columns that help takes. It takes fewer only on a terminal that is narrower.
const helpWidth = 100

// Group returns the verbs, which the help then lists under the heading "Commands for SUBJECT".
func Group(subject string, verbs ...*cli.Command) []*cli.Command {
	for _, verb := range verbs {
		verb.Category = subject
	}
	return verbs
}

// printHelp prints the help of a program or a verb. Each line of a Description is a paragraph, which is wrapped, or
// else an example if it is indented.
func printHelp(w io.Writer, _ string, subject any) {
	verb, _ := subject.(*cli.Command)
	if app, ok := subject.(*cli.App); ok {
		verb = &cli.Command{
			HelpName: app.Name, Usage: app.Usage, Description: app.Description, Flags: app.Flags, Subcommands: app.Commands,
		}
	}
	width := min(cmp.Or(terminalColumns(w), helpWidth), helpWidth)
	var prose, examples []string
	for line := range strings.SplitSeq(verb.Description, "\n") {
		if strings.HasPrefix(line, "  ") {
			examples = append(examples, line)
		} else {
			prose = append(prose, wrap("", line, width)...)
		}
	}
	entries := helpEntries(verb)
	hasVerbs := len(verb.VisibleCommands()) > 0
	form := []string{verb.HelpName, "[flags]", verb.ArgsUsage}
	if hasVerbs && verb.ArgsUsage == "" {
		form = []string{verb.HelpName, "[COMMAND]", "[flags]"}
	}
	fmt.Fprintln(w, strings.Join(wrap(verb.HelpName+": ", verb.Usage, width), "\n"))
	section := func(title string, lines ...string) {
		body := strings.Trim(strings.Join(lines, "\n"), "\n")
		if body != "" && title != "" {
			fmt.Fprintf(w, "\n%s\n%s\n", paint(colourful(w), bold, title), body)
		} else if body != "" {
			fmt.Fprintf(w, "\n%s\n", body)
		}
	}
	section("Usage:", "  "+strings.TrimSpace(strings.Join(form, " ")))
	section("", prose...)
	section("Examples:", examples...)
	var headings []string
	lines, nameWidth := map[string][]string{}, 0
	for _, e := range entries {
		nameWidth = max(nameWidth, len(e.name))
	}
	for _, e := range entries {
		if lines[e.heading] == nil {
			headings = append(headings, e.heading)
		}
		lines[e.heading] = append(lines[e.heading], wrap(fmt.Sprintf("  %-*s  ", nameWidth, e.name), e.about, width)...)
	}
	for _, heading := range headings {
		section(heading+":", lines[heading]...)
	}
	if hasVerbs {
		section("", "Each command has its own --help.")
	}
}

// A helpEntry is a verb or a flag as the help lists it.
type helpEntry struct{ heading, name, about string }

// helpEntries returns the verbs and then the flags of a verb. The category of a flag names the reset drivers that
// take it.
func helpEntries(verb *cli.Command) (entries []helpEntry) {
	for _, sub := range verb.VisibleCommands() {
		heading := "Commands"
		if sub.Category != "" {
			heading += " for " + sub.Category
		}
		entries = append(entries, helpEntry{heading, sub.Name, sub.Usage})
	}
	for _, f := range ownFlags(verb) {
		heading := "Flags"
		if grouped, ok := f.(cli.CategorizableFlag); ok && grouped.GetCategory() != "" {
			heading += " for --driver " + grouped.GetCategory()
		}
		spelling, usage := describeFlag(f)
		entries = append(entries, helpEntry{heading, spelling, usage})
	}
	return entries
}

// wrap breaks a paragraph into lines of at most width columns. The first starts with lead, and the others are indented
// as far.
func wrap(lead, paragraph string, width int) (lines []string) {
	line, indent := lead, strings.Repeat(" ", text.Width(lead))
	for i, word := range strings.Fields(paragraph) {
		switch {
		case i == 0:
			line += word
		case text.Width(line+" "+word) <= width:
			line += " " + word
		default:
			lines, line = append(lines, line), indent+word
		}
	}
	return append(lines, line)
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
	if !doc.TakesValue() {
		return spelling, doc.GetUsage()
	}
	usage = strings.Replace(doc.GetUsage(), "`", "", 2) // The first pair of backquotes marks the placeholder.
	if list, ok := f.(cli.DocGenerationSliceFlag); ok && list.IsSliceFlag() {
		usage += " (can be repeated)"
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
