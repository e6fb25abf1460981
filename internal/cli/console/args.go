package console

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

func (p Program) root() *cli.Command {
	return &cli.Command{Flags: p.App.Flags, Subcommands: p.App.Commands}
}

// arrange puts a command line in the order that the parser wants, and returns its verb if it has one.
func (p Program) arrange(args []string) (string, []string) {
	if len(args) > 1 && args[1] == "help" {
		args = slices.Concat(args[:1], args[2:], []string{"--help"})
	} else if len(args) > 1 && args[1] == "--version" {
		return "", args[:2] // The parser would run a verb that follows.
	}
	args = p.verbsFirst(args)
	at := 1
	for ; at < len(args) && isFlag(args[at]); at++ {
		if needsValue(p.root(), args[at]) {
			at++
		}
	}
	if at >= len(args) || p.App.Command(args[at]) == nil {
		return "", args
	}
	name, verb := args[at], p.root()
	if slices.Contains(p.PassThrough, name) {
		return name, args
	}
	for ; at < len(args) && verb.Command(args[at]) != nil; at++ {
		verb = verb.Command(args[at])
	}
	return name, slices.Concat(args[:at], flagsFirst(verb, args[at:]))
}

// verbsFirst moves a --json that comes before the last verb to just after it.
func (p Program) verbsFirst(args []string) []string {
	args, verb, next := slices.Clone(args), p.root(), 1
	for at := 1; at < len(args); at++ {
		if sub := verb.Command(args[at]); sub != nil {
			args[next], args[at] = args[at], args[next]
			verb, next = sub, next+1
		} else if args[at] != "--json" {
			break
		}
	}
	return args
}

// flagsFirst moves a verb's flags ahead of its arguments.
func flagsFirst(verb *cli.Command, args []string) (flags []string) {
	rest := []string{"--"}
	for i := 0; i < len(args); i++ {
		arg := args[i]
		switch {
		case arg == "--":
			return slices.Concat(flags, rest, args[i+1:])
		case !isFlag(arg):
			rest = append(rest, arg)
		case arg == "-h" || arg == "--help":
			return []string{arg}
		case !needsValue(verb, arg):
			flags = append(flags, arg)
		case i+1 == len(args):
			return append(flags, arg) // The parser says that the value is missing.
		default:
			flags = append(flags, arg, args[i+1])
			i++
		}
	}
	return append(flags, rest...)
}

func isFlag(arg string) bool { return arg != "-" && strings.HasPrefix(arg, "-") }

// needsValue reports whether the word after arg belongs to it.
func needsValue(verb *cli.Command, arg string) bool {
	f, ok := FindFlag(verb, arg).(cli.DocGenerationFlag)
	return ok && f.TakesValue() && !strings.Contains(arg, "=")
}

// FindFlag returns the flag of verb that arg spells, or nil.
func FindFlag(verb *cli.Command, arg string) cli.Flag {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	for _, f := range verb.Flags {
		if isFlag(arg) && slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}

// dashed spells a flag's name as it is typed.
func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}
