package main

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/mcp"
	"playpen/internal/operator/terminal"
)

func mcpCommand() *cli.Command {
	return &cli.Command{
		Name:  "mcp",
		Usage: "let an MCP client run code, within the policy that these flags fix",
		Description: "Speaks the Model Context Protocol on stdin and stdout. Have the client start it:\n\n" +
			"  playpen mcp --on laptop --timeout 2m --files-from ~/data\n  playpen mcp --local --from ~/shop --workspace fix",
		Flags: slices.Concat(placeFlags(), sandboxFlags(), hostFlags(), envFlags(), []cli.Flag{
			option("from", "start from a copy of the folder `DIR`, and keep the workspace for diff and apply", "nothing"),
			option("workspace", "use the workspace `NAME`, and keep it", "a new one"),
			labelFlag(),
			repeated("files-from", "let the model send files from `DIR`"),
			option("out", "keep each run's outputs in `DIR`/ID", "a temporary folder"),
		}),
		Action: withSession(0, 0, func(c *cli.Context, s terminal.Session, _ []string) error {
			policy, err := readPolicy(c)
			if err := cmp.Or(err, console.NotEmpty(c, "from")); err != nil {
				return err
			}
			return mcp.Serve(c.Context, s.Client, mcp.Options{
				Policy: policy, Folders: c.StringSlice("files-from"), Out: c.String("out"),
				From: c.String("from"), Workspace: c.String("workspace"), Say: func(line string) { s.Say("%s", line) },
			})
		}),
	}
}
