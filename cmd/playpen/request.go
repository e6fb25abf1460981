package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
)

// The flags in this file fill in a client.Request. To add one, add its field there, and read it in readPolicy or
// readRequest.

// placeFlags say where a job runs.
func placeFlags() []cli.Flag {
	return []cli.Flag{
		toggle("local", "use a sandbox on this computer, starting what is not running"),
		option("on", "which `MACHINE`", "any free one"),
		option("wait", "give up after `D` with no machine connected", "30s; never with --detach"),
	}
}

// sandboxFlags say what a job may use and reach.
func sandboxFlags() []cli.Flag {
	return []cli.Flag{
		option("timeout", "kill the job after `D`, such as 90 or 2m", "10m"),
		option("memory", "kill the job past `N` of memory, such as 512M", "3/4 of the machine's"),
		option("cpus", "let the job use `N` processors, such as 2 or 0.5", "all"),
		option("pids", "kill the job past `N` processes and threads", "1024"),
		option("disk", "kill the job past `N` in its folder, HOME and /tmp", "8GiB"),
		repeated("allow", "let the job reach `HOST[:PORT]`: a name, *.NAME or an address; no port means 80 and 443"),
		option("net", "`none|internet`; the internet leaves out the LAN", "none"),
		option("wheels", "the `SET` of Python packages, or none", "the set named default"),
		option("container", "use the image `NAME` as the job's root", "the machine's system"),
	}
}

// inputFlags say what is sent.
func inputFlags() []cli.Flag {
	return []cli.Flag{
		repeated("file", "also send `PATH[:DEST]`, a file or a folder"),
		repeated("exclude", "leave `GLOB` out of a folder, as a line in .playpenignore does"),
		option("entry", "the `FILE` to start in a folder", "main.*, run.*, or the only script"),
		option("lang", "the interpreter's `NAME`", "the shebang, then the extension"),
	}
}

func option(name, usage, byDefault string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, DefaultText: byDefault}
}

func toggle(name, usage string) cli.Flag { return &cli.BoolFlag{Name: name, Usage: usage} }

// withJSON returns the flags followed by --json.
func withJSON(flags ...cli.Flag) []cli.Flag { return append(flags, console.JSONFlag()) }

func repeated(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}
}

func readPolicy(c *cli.Context) (client.Policy, error) {
	p := client.Policy{
		Local: c.Bool("local"), On: c.String("on"), Wait: c.String("wait"), Unconfined: c.Bool("unconfined"),
		Timeout: c.String("timeout"), Memory: c.String("memory"), CPUs: c.String("cpus"),
		Pids: c.String("pids"), Disk: c.String("disk"), Net: c.String("net"), Allow: c.StringSlice("allow"),
		Wheels: c.String("wheels"), Container: c.String("container"), Env: map[string]string{},
	}
	for _, pair := range c.StringSlice("env") {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return p, fmt.Errorf("--env %q is not NAME=VALUE; nothing is passed on by name alone, so write the value out", pair)
		}
		p.Env[name] = value
	}
	return p, cmp.Or(
		console.NotEmpty(c, "on", "wait", "timeout", "memory", "cpus", "pids", "disk", "net", "wheels", "container",
			"workspace"),
		console.Exclusive(c, "local", "on"),
	)
}

func readRequest(c *cli.Context) (r client.Request, err error) {
	r = client.Request{
		Published: c.Bool("published"), Workspace: c.String("workspace"), Resume: c.Bool("resume"), Detach: c.Bool("detach"),
	}
	r.Input = client.Input{
		Target: c.Args().First(), Args: c.Args().Tail(), Entry: c.String("entry"), Lang: c.String("lang"),
		Files: c.StringSlice("file"), Exclude: c.StringSlice("exclude"), StdinFile: c.String("stdin"), Stdin: c.App.Reader,
		Collect: c.StringSlice("collect"), Merge: c.Bool("merge"),
	}
	r.Out = c.String("out")
	r.Policy, err = readPolicy(c)
	return r, err
}
