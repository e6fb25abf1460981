package console

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestFlagsBeforeTheVerb(t *testing.T) {
	for line, want := range map[string]string{
		"--json pets": "pets true []", "pets --json": "pets true []",
		"--json pets remove x": "remove true [x]", "pets --json remove x": "remove true [x]",
		"pets remove x --json":    "remove true [x]",
		"--version pets remove x": "",
		"pets remove -- --json":   "remove false [--json]", "--json run a --json": "run true [a --json]",
		"run a --json": "run false [a --json]",
	} {
		var got string
		verb := func(name string, subs ...*cli.Command) *cli.Command {
			return &cli.Command{Name: name, Subcommands: subs, Flags: []cli.Flag{JSONFlag()},
				Action: func(c *cli.Context) error {
					got = fmt.Sprintf("%s %t %s", name, c.Bool("json"), c.Args().Slice())
					return nil
				}}
		}
		p := Program{
			App: &cli.App{
				Name: "p", Writer: io.Discard, Commands: []*cli.Command{verb("pets", verb("remove")), verb("run")},
			},
			PassThrough: []string{"run"},
		}
		if status := p.Run(strings.Fields("p " + line)); status != 0 || got != want {
			t.Errorf("%q exits with %d after %q, want %q", line, status, got, want)
		}
	}
}
