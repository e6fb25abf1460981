package console

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/text"
)

// verbMistake is the error for a first argument that is no verb.
func (p Program) verbMistake(c *cli.Context) error {
	typed, top := c.Args().First(), c.Command.HelpName == p.App.Name
	var verbs []string
	for _, verb := range c.Command.VisibleCommands() {
		verbs = append(verbs, verb.Name)
	}
	meant := ""
	info, err := os.Stat(typed)
	switch {
	case top && p.Instead[typed] != "":
		meant = p.Instead[typed]
	case top && typed == "version":
		meant = p.App.Name + " --version"
	case text.Nearest(typed, verbs) != "":
		meant = c.Command.HelpName + " " + text.Nearest(typed, verbs)
	case err == nil && !info.IsDir() && slices.Contains(verbs, "run"):
		meant = c.Command.HelpName + " run " + text.Quote(typed)
	default:
		return Usage(c, "unknown command %q", typed)
	}
	return usageError{fmt.Errorf("unknown command %q; did you mean `%s`?", typed, meant)}
}

// flagMistake puts the parser's complaint in our words. It reads the text, since package flag has no error types.
func flagMistake(c *cli.Context, err error, _ bool) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		reword := strings.NewReplacer("argument: -", "argument: --", "flag -", "flag --", ": parse error", "")
		return Usage(c, "%s", reword.Replace(err.Error()))
	}
	for _, verb := range c.Command.VisibleCommands() {
		if FindFlag(verb, dashed(name)) != nil {
			return Usage(c, "%s goes after the command, as in `%s %s %[1]s`", dashed(name), c.Command.HelpName, verb.Name)
		}
	}
	var names []string
	for _, f := range c.Command.VisibleFlags() {
		names = append(names, f.Names()...)
	}
	if meant := text.Nearest(name, names); meant != "" {
		return usageError{fmt.Errorf("flag not known: %s; did you mean %s?", dashed(name), dashed(meant))}
	}
	return Usage(c, "flag not known: %s", dashed(name))
}
