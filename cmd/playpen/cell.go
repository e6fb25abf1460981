package main

import (
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
)

func cellCommand() *cli.Command {
	return &cli.Command{
		Name:      "cell",
		Usage:     "run Python in a live workspace, keeping variables as a notebook does",
		ArgsUsage: "NAME [FILE]",
		Description: "The code comes from -c, from FILE or from stdin. The value of its last expression is printed. " +
			"Matplotlib figures and the files that changed come back as outputs.\n\n" +
			"It exits as `playpen run` does, with 1 for an exception.\n\n" +
			"  playpen cell -c 'x = 21' chat\n" +
			"  playpen cell -c 'x * 2' chat",
		Flags: slices.Concat([]cli.Flag{
			option("c", "the `CODE` to run", "from FILE or stdin"),
			toggle("fresh", "start a new interpreter first, which discards all variables"),
			option("timeout", "interrupt the cell after `DURATION`", "10m"),
			repeated("collect", "of the files that changed, bring back only those that match `GLOB`"),
			outFlag(),
			labelFlag(),
		}, withJSON(enterFlags()...)),
		Before:       console.ShowTransfers,
		Action:       withSession(0, 2, cell),
		OnUsageError: refuseUsage,
	}
}

func cell(c *cli.Context, s terminal.Session, args []string) error {
	if len(args) == 0 {
		return s.Refuse(c.Context, console.Usage(c, "cell needs the NAME of a workspace"))
	}
	r, err := readLiveRequest(c, job.ActionCell, args[0])
	r.Target, r.Live.Fresh, r.Nowhere = "-", c.Bool("fresh"), false
	switch {
	case len(args) == 2 && c.IsSet("c"):
		err = console.Usage(c, "give the code with -c or in a FILE, not both")
	case len(args) == 2:
		r.Target = args[1]
	case c.IsSet("c"):
		r.Stdin = strings.NewReader(c.String("c"))
	case console.IsTerminal(os.Stdin):
		s.Say("reading the code from this terminal; end it with Ctrl-D")
	}
	if err != nil {
		return s.Refuse(c.Context, err)
	}
	return s.Run(c.Context, r)
}
