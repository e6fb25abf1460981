package main

import (
	"cmp"
	"slices"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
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

// enterFlags are for a command whose workspace has its machine already.
func enterFlags() []cli.Flag {
	return []cli.Flag{
		option("on", "name the workspace's `MACHINE`, as one that has run an unconfined job needs", "not named"),
		option("wait", "give up after `D` with its machine not connected", "30s"),
	}
}

// policyFlags say where a live workspace is, and what all of its commands may do.
func policyFlags() []cli.Flag {
	return slices.Concat(placeFlags(), []cli.Flag{unconfinedFlag()}, limitFlags(), hostFlags(), envFlags(),
		[]cli.Flag{labelFlag()})
}

// sandboxFlags say how long a job may take, and what it may use and reach.
func sandboxFlags() []cli.Flag {
	return append([]cli.Flag{option("timeout", "kill the job after `D`, such as 90 or 2m", "10m")}, limitFlags()...)
}

func limitFlags() []cli.Flag {
	return []cli.Flag{
		option("memory", "kill the job past `N` of memory, such as 512M", "3/4 of the machine's"),
		option("cpus", "let the job use `N` processors, such as 2 or 0.5", "all"),
		option("pids", "kill the job past `N` processes and threads", "1024"),
		option("disk", "kill the job past `N` in its folder, HOME and /tmp", "8GiB"),
		repeated("allow", "let the job reach `HOST[:PORT]`: a name, *.NAME, an address, or a preset such as @pypi"),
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

func unconfinedFlag() cli.Flag {
	return toggle("unconfined", "use no sandbox, where the machine's runner permits it")
}

// hostFlags give a job what only this computer has. A published script can have none of it.
func hostFlags() []cli.Flag {
	return []cli.Flag{
		repeated("secret", "let the job use our $NAME in HTTPS requests to HOST, and not see it: `NAME@HOST[:PORT]`"),
		repeated("host-port", "let the job's localhost:`PORT` lead to that port on this computer"),
	}
}

func envFlags() []cli.Flag {
	return []cli.Flag{
		repeated("env", "set the variable `K=V`, or K to our own value; the job inherits none"),
		repeated("env-file", "set the variables of a dotenv `FILE`"),
	}
}

func labelFlag() cli.Flag {
	return repeated("label", "tag the run, or all runs of a workspace that is started, with `KEY=VALUE`")
}

func stdinFlag() cli.Flag {
	return option("stdin", "what the job reads: a `FILE`, or - for our stdin", "nothing")
}

func mergeFlag() cli.Flag {
	return toggle("merge", "send stderr into stdout, so that their order is exact")
}

func outFlag() cli.Flag { return option("out", "the `DIR` where outputs land", "playpen-out/ID") }

func option(name, usage, byDefault string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, DefaultText: byDefault}
}

func toggle(name, usage string) cli.Flag { return &cli.BoolFlag{Name: name, Usage: usage} }

// withJSON returns the flags followed by --json.
func withJSON(flags ...cli.Flag) []cli.Flag { return append(flags, console.JSONFlag()) }

func repeated(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}
}

func readPolicy(c *cli.Context) (p client.Policy, err error) {
	p = client.Policy{
		Local: c.Bool("local"), On: c.String("on"), Wait: c.String("wait"), Unconfined: c.Bool("unconfined"),
		Timeout: c.String("timeout"), Memory: c.String("memory"), CPUs: c.String("cpus"),
		Pids: c.String("pids"), Disk: c.String("disk"), Net: c.String("net"), Allow: c.StringSlice("allow"),
		Wheels: c.String("wheels"), Container: c.String("container"),
		Secrets: c.StringSlice("secret"), HostPorts: c.StringSlice("host-port"),
	}
	if p.Labels, err = job.ParseLabels(c.StringSlice("label")); err != nil {
		return p, err
	}
	if err := p.AddVariables(c.StringSlice("env-file"), c.StringSlice("env")); err != nil {
		return p, err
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

// readLiveRequest is readRequest for a verb that acts in a workspace. By default it brings back no outputs.
func readLiveRequest(c *cli.Context, action job.Action, workspace string) (client.Request, error) {
	r, err := readRequest(c)
	r.Workspace, r.Live.Action, r.Nowhere = workspace, action, true
	r.Target, r.Args = "", nil
	return r, err
}

// refuseUsage reports a command line that the parser gave up on as a run that was refused.
func refuseUsage(c *cli.Context, err error, _ bool) error {
	// A --json that the parser had not reached may be the script's or ours.
	s := terminal.Session{Printer: console.For(c)}
	s.AsJSON = slices.Contains(c.Lineage()[1].Args().Slice(), "--json")
	return s.Refuse(c.Context, err)
}
