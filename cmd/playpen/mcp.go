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
		Usage: "give an MCP client, such as a coding agent, a workspace to run code in",
		Description: "It speaks the Model Context Protocol on stdin and stdout, so put the command in your client's " +
			"settings instead of running it yourself. The flags say what the model's code may do, and the model cannot " +
			"change them. --timeout applies to each block of code.\n\n" +
			"The workspace is removed when the client leaves, unless you give --from or --workspace.\n\n" +
			"  playpen mcp --on laptop --timeout 2m --files-from ~/data\n" +
			"  playpen mcp --local --from ~/shop --workspace fix",
		Flags: slices.Concat(placeFlags(), sandboxFlags(), hostFlags(), envFlags(), []cli.Flag{
			option("from", "copy the folder `DIR` into the workspace, and keep it for `playpen diff` and `playpen apply`",
				""),
			option("workspace", "use or create the workspace `NAME`, and keep it afterwards", "a new one"),
			labelFlag(),
			repeated("files-from", "let the model copy files from `DIR` into the workspace"),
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
