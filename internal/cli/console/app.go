package console

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/version"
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
	args := c.Args().Slice()
	switch {
	case len(args) < least:
		return nil, Usage(c, "%s needs %s", c.Command.Name, c.Command.ArgsUsage)
	case len(args) > most:
		return nil, Usage(c, "unexpected argument %q", args[most])
	default:
		return args, nil
	}
}

// Exclusive returns an error if the flag is given together with one of the others.
func Exclusive(c *cli.Context, flag string, others ...string) error {
	for _, other := range others {
		if c.IsSet(flag) && c.IsSet(other) {
			return Usage(c, "--%s and --%s do not go together", flag, other)
		}
	}
	return nil
}

// NotEmpty returns an error if one of the flags is given an empty value. An unset shell variable must not pass
// for the default, which may be any machine or no limit.
func NotEmpty(c *cli.Context, flags ...string) error {
	for _, name := range flags {
		if c.IsSet(name) && c.String(name) == "" {
			return Usage(c, "--%s is empty", name)
		}
	}
	return nil
}

// A Program is a command-line program made of verbs.
type Program struct {
	App *cli.App
	// Failure gives a verb another exit status than 1 and 2 for its errors.
	Failure map[string]int
	// PassThrough lists the verbs whose flags end at the first argument. Every
	// other verb takes flags anywhere.
	PassThrough []string
	// Instead maps words that are no verb to the command that was probably meant.
	Instead map[string]string
	// Complete lists values for the shell. A key is what the help calls a value, such as
	// "ID"; or, to be more exact, that after the verb or flag, such as "revoke NAME".
	Complete map[string]func() []Candidate
}

// Run runs the program and returns its exit status. The first interrupt cancels
// the verb's context, and the second kills the process.
func (p Program) Run(args []string) int {
	ctx, stop := catchInterrupts()
	defer stop()

	stdout := &checkedFile{file: os.Stdout}
	if p.App.Writer == nil {
		p.App.Writer = stdout
	}
	p.prepare()
	if len(args) > 1 && args[1] == completeVerb {
		p.complete(args[2:])
		return 0
	}
	verb, args := p.arrange(args)
	err := p.App.RunContext(ctx, args)
	status := exitFailed
	var exit *exitError
	succeeded := err == nil || errors.As(err, &exit) && exit.status == 0
	failure := stdout.failure.Load()
	if succeeded && failure != nil {
		err = fmt.Errorf("%w; send the output somewhere with room for it", *failure)
	}
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		status, err = exit.status, exit.err
	case ctx.Err() != nil || errors.Is(err, context.Canceled): // A password prompt may get the signal before ctx does.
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
	app.HelpName, app.HideHelpCommand, app.DisableSliceFlagSeparator = app.Name, true, true
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.CommandNotFound = func(c *cli.Context, _ string) { _ = cli.ShowSubcommandHelp(c) }
	app.OnUsageError = flagMistake
	app.Flags = append(app.Flags, &cli.BoolFlag{Name: "version", Usage: "print the version"})
	action := p.orVerb(app.Action)
	app.Action = func(c *cli.Context) error {
		if c.Bool("version") {
			return Print(c, "%s %s", app.Name, version.String())
		}
		return action(c)
	}
	var visit func([]*cli.Command)
	visit = func(verbs []*cli.Command) {
		for _, verb := range verbs {
			own := verb.OnUsageError // The verb's own handler gets the message in our words.
			verb.OnUsageError = func(c *cli.Context, err error, sub bool) error {
				if err = flagMistake(c, err, sub); own != nil {
					return own(c, err, sub)
				}
				return err
			}
			verb.HideHelpCommand = true // "help" may be a file or a name.
			if len(verb.Subcommands) > 0 && verb.ArgsUsage == "" {
				verb.Action = p.orVerb(verb.Action)
			}
			visit(verb.Subcommands)
		}
	}
	visit(app.Commands)
	cli.HelpPrinter = printHelp
	app.Setup()
}

// orVerb wraps the action of a command that has subcommands, so that an unknown one is an error. The action may be nil.
func (p Program) orVerb(action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		switch {
		case c.Args().Present():
			return p.verbMistake(c)
		case action == nil:
			return cli.ShowSubcommandHelp(c)
		}
		return action(c)
	}
}
