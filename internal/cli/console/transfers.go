package console

import (
	"os"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/meter"
)

// ShowTransfers is the Before of a verb that may move many bytes. If stderr is a terminal,
// all that is metered under the verb's context gets a bar there.
func ShowTransfers(c *cli.Context) error {
	stderr, ok := c.App.ErrWriter.(*os.File)
	if !ok || !IsTerminal(stderr) {
		return nil
	}
	bar := progress.New(stderr)
	c.App.ErrWriter = bar.Beside(stderr)
	if stdout, ok := c.App.Writer.(*checkedFile); ok && IsTerminal(stdout) {
		c.App.Writer = bar.Beside(stdout.file)
	}
	c.Context = meter.With(c.Context, func(p meter.Progress) { bar.Update(p.Stage, p.Done, p.Total) })
	return nil
}
