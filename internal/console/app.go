package console

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"

	"playpen/internal/version"
)

// Exit statuses that mean the same in every command.
const (
	exitFailed      = 1
	exitUsage       = 2
	ExitInterrupted = 130
)

type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

// Exit makes the program end with status, after printing err if there is one.
func Exit(status int, err error) error { return &exitError{status: status, err: err} }

type usageError struct{ error }

// Usage returns an error for a command line that makes no sense, which points to the help.
func Usage(c *cli.Context, format string, args ...any) error {
	return usageError{fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), c.Command.HelpName)}
}

// Args returns the command's arguments if there are between least and most of them.
func Args(c *cli.Context, least, most int) ([]string, error) {
	switch args := c.Args().Slice(); {
	case len(args) < least:
		return nil, Usage(c, "%s needs %s", c.Command.Name, c.Command.ArgsUsage)
	case len(args) > most:
		return nil, Usage(c, "unexpected argument %q", args[most])
	default:
		return args, nil
	}
}

// A Program is a command-line program made of verbs.
type Program struct {
	App *cli.App
	// Failure gives a verb another exit status than 1 and 2 for its errors.
	Failure map[string]int
	// PassThrough lists the verbs whose flags end at the first argument. Every
	// other verb takes flags anywhere.
	PassThrough []string
}

// Run runs the program and returns its exit status. The first interrupt cancels
// the verb's context, and the second kills the process.
func (p Program) Run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	p.prepare()
	verb := ""
	if len(args) > 1 && p.App.Command(args[1]) != nil {
		verb = args[1]
	}
	err := p.App.RunContext(ctx, p.flagsFirst(args))
	status := exitFailed
	var exit *exitError
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		status, err = exit.status, exit.err
	case ctx.Err() != nil || errors.Is(err, context.Canceled): // A prompt may hear the signal first.
		status, err = ExitInterrupted, errors.New("interrupted")
	case p.Failure[verb] != 0:
		status = p.Failure[verb]
	case errors.As(err, new(usageError)):
		status = exitUsage
	}
	if err != nil {
		Say(cli.NewContext(p.App, nil, nil), "%v", err)
	}
	return status
}

func (p Program) prepare() {
	app := p.App
	app.DisableSliceFlagSeparator = true
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.OnUsageError = func(c *cli.Context, err error, _ bool) error {
		return Usage(c, "%s", strings.NewReplacer("provided but not defined: -", "not known: --", "argument: -", "argument: --", "flag -", "flag --").Replace(err.Error()))
	}
	app.Flags = append(app.Flags, &cli.BoolFlag{Name: "version", Usage: "print the version"})
	action := app.Action
	app.Action = func(c *cli.Context) error {
		switch {
		case c.Bool("version"):
			return Print(c, "%s %s", app.Name, version.String())
		case c.Args().Present():
			return Usage(c, "unknown command %q", c.Args().First())
		case action == nil:
			return cli.ShowAppHelp(c)
		}
		return action(c)
	}
	var visit func([]*cli.Command)
	visit = func(verbs []*cli.Command) {
		for _, verb := range verbs {
			verb.OnUsageError = app.OnUsageError
			verb.HideHelpCommand = true // "help" may be a file or a name.
			visit(verb.Subcommands)
		}
	}
	visit(app.Commands)
	app.HelpName = app.Name
	app.Setup()
}

// flagsFirst moves a verb's flags ahead of its arguments, where the parser wants them.
func (p Program) flagsFirst(args []string) []string {
	if len(args) < 2 || slices.Contains(p.PassThrough, args[1]) || args[1] == "help" {
		return args
	}
	verb, at := p.App.Command(args[1]), 2
	if verb == nil {
		return args
	}
	for ; at < len(args) && verb.Command(args[at]) != nil; at++ {
		verb = verb.Command(args[at])
	}
	flags, rest := slices.Clone(args[:at]), []string{"--"}
	for i := at; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--":
			return slices.Concat(flags, rest, args[i+1:])
		case arg == "-" || !strings.HasPrefix(arg, "-"):
			rest = append(rest, arg)
		case arg == "-h" || arg == "--help":
			return append(flags[:at], arg)
		default:
			flags = append(flags, arg)
			if f, ok := FindFlag(verb, arg).(cli.DocGenerationFlag); ok && f.TakesValue() && !strings.Contains(arg, "=") {
				if i++; i == len(args) {
					return flags // The parser says that the value is missing.
				}
				flags = append(flags, args[i])
			}
		}
	}
	return append(flags, rest...)
}

// FindFlag returns the flag of verb that arg spells, or nil.
func FindFlag(verb *cli.Command, arg string) cli.Flag {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	for _, f := range verb.Flags {
		if strings.HasPrefix(arg, "-") && slices.Contains(f.Names(), name) {
			return f
		}
	}
	return nil
}
