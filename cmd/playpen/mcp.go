package main

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/urfave/cli/v2"

	"playpen/internal/console"
	"playpen/internal/home"
	"playpen/internal/job"
	"playpen/internal/mcp"
)

func mcpCommand() *cli.Command {
	// These go to `playpen run` as they are, and it checks them.
	policy := []cli.Flag{
		&cli.BoolFlag{Name: "local", Usage: "use a sandbox on this computer, starting what is not running"},
		&cli.StringFlag{Name: "on", Usage: "which `MACHINE`", DefaultText: "any free one"},
		&cli.StringFlag{Name: "wait", Usage: "give up after `D` with no machine connected", DefaultText: "30s"},
		repeated("allow", "let the code reach `HOST[:PORT]`"),
		&cli.StringFlag{Name: "net", Usage: "the network: `none|internet`", DefaultText: "none"},
		&cli.StringFlag{Name: "wheels", Usage: "the `SET` of offline Python packages"},
		&cli.StringFlag{Name: "container", Usage: "run in the container `NAME`"},
		&cli.StringFlag{Name: "memory", Usage: "the most memory, a `SIZE` such as 2G"},
		&cli.StringFlag{Name: "cpus", Usage: "use at most `N` processors"},
		&cli.StringFlag{Name: "pids", Usage: "at most `N` processes and threads"},
		&cli.StringFlag{Name: "disk", Usage: "the most disk space, a `SIZE` such as 8G"},
	}
	return &cli.Command{
		Name:  "mcp",
		Usage: "let an MCP client run code, within the policy that these flags fix",
		Description: "Speaks the Model Context Protocol on stdin and stdout. Have the client start it:\n\n" +
			"  playpen mcp --on laptop --timeout 2m --files-from ~/data",
		Flags: slices.Concat(policy, []cli.Flag{
			&cli.StringFlag{Name: "timeout", Usage: "kill each job after `D`", DefaultText: "10m"},
			repeated("files-from", "let the model send files from `DIR`"),
			&cli.StringFlag{Name: "out", Usage: "keep each run's outputs in `DIR`/ID", DefaultText: "a temporary folder"},
		}),
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			h, err := home.FindHost()
			if !c.Bool("local") {
				h, err = home.OpenHost()
			}
			if err != nil {
				return err
			}
			if err := h.CheckUnattended(); err != nil {
				return err
			}
			o := mcp.Options{
				Home: string(h), Secret: []string{string(h), h.Keys()},
				Flags: spell(c, policy), Folders: c.StringSlice("files-from"), Out: c.String("out"),
			}
			if o.Timeout, err = duration(c, "timeout", job.DefaultTimeout); err != nil {
				return err
			}
			if o.Program, err = os.Executable(); err != nil {
				return err
			}
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // A client that dies must not orphan its job.
			return mcp.Serve(c.Context, o)
		},
	}
}

// spell returns those of the flags that were given, a word each.
func spell(c *cli.Context, flags []cli.Flag) (words []string) {
	for _, f := range flags {
		name := f.Names()[0]
		if !c.IsSet(name) {
			continue
		}
		switch f.(type) {
		case *cli.BoolFlag:
			if c.Bool(name) {
				words = append(words, "--"+name)
			}
		case *cli.StringSliceFlag:
			for _, value := range c.StringSlice(name) {
				words = append(words, fmt.Sprintf("--%s=%s", name, value))
			}
		default:
			words = append(words, fmt.Sprintf("--%s=%s", name, c.String(name)))
		}
	}
	return words
}
