package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/text"
)

// programFlags are the flags that run and publish share.
func programFlags() []cli.Flag {
	return append([]cli.Flag{
		repeated("file", "also send `PATH[:DEST]`, a file or a folder"),
		repeated("exclude", "leave `GLOB` out of a folder, as a line in .playpenignore does"),
		&cli.StringFlag{Name: "entry", Usage: "the `FILE` to start in a folder", DefaultText: "main.*, run.*, or the only script"},
		&cli.StringFlag{Name: "lang", Usage: "the interpreter's `NAME`", DefaultText: "the shebang, then the extension"},
		&cli.StringFlag{Name: "timeout", Usage: "kill the job after `D`, such as 90 or 2m", DefaultText: "10m"},
	}, sandboxFlags()...)
}

func repeated(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
}

func readInput(c *cli.Context, h home.Host) (in client.Input, err error) {
	in = client.Input{
		Target: c.Args().First(), Args: c.Args().Tail(), Files: c.StringSlice("file"), StdinFile: c.String("stdin"), Stdin: c.App.Reader,
		Exclude: c.StringSlice("exclude"), Entry: c.String("entry"), Lang: c.String("lang"),
		Env: map[string]string{}, Collect: c.StringSlice("collect"), Merge: c.Bool("merge"),
		Home: string(h), Keys: h.Keys(), Digests: h.Digests(),
	}
	for _, pair := range c.StringSlice("env") {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return in, fmt.Errorf("--env %q is not NAME=VALUE; nothing is passed on by name alone, so write the value out", pair)
		}
		in.Env[name] = value
	}
	if in.Timeout, err = duration(c, "timeout", 0); err == nil && in.Timeout == 0 && c.IsSet("timeout") {
		err = console.Usage(c, "--timeout must be more than 0")
	}
	return in, err
}

func duration(c *cli.Context, flag string, otherwise time.Duration) (time.Duration, error) {
	if !c.IsSet(flag) {
		return otherwise, nil
	}
	d, err := text.ParseDuration(c.String(flag))
	if err != nil {
		return 0, fmt.Errorf("--%s: %w", flag, err)
	}
	return d, nil
}

// sayNotes prints what packing has to say, without burying the job's output.
func sayNotes(c *cli.Context, p *client.Pack) {
	sayFew(c, p.Notes, "`--dry-run` shows what is sent")
}

func sayFew(c *cli.Context, lines []string, whereMore string) {
	const few = 5
	for _, line := range lines[:min(len(lines), few)] {
		console.Say(c, "%s", line)
	}
	if len(lines) > few {
		console.Say(c, "and %d more; %s", len(lines)-few, whereMore)
	}
}
