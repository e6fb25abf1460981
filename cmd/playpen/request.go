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
		toggle("local", "use a sandbox on this computer; this needs no setup and no running server"),
		option("on", "run on this `MACHINE`, or in this pool of VMs", "any free machine"),
		option("wait", "give up if no machine connects within `DURATION`", "30s"),
	}
}

// enterFlags are for a command whose workspace has its machine already.
func enterFlags() []cli.Flag {
	return []cli.Flag{
		option("on", "the workspace's `MACHINE`; needed only if that machine has run an unconfined job", ""),
		option("wait", "give up if the workspace's machine does not connect within `DURATION`", "30s"),
	}
}

// policyFlags say where a live workspace is, and what all of its commands may do.
func policyFlags() []cli.Flag {
	return slices.Concat(placeFlags(), []cli.Flag{unconfinedFlag()}, limitFlags(), hostFlags(), envFlags(),
		[]cli.Flag{labelFlag()})
}

// sandboxFlags say how long a job may take, and what it may use and reach.
func sandboxFlags() []cli.Flag {
	timeout := option("timeout", "kill the job after `DURATION`, such as 90s or 2m", "10m")
	return append([]cli.Flag{timeout}, limitFlags()...)
}

func limitFlags() []cli.Flag {
	return []cli.Flag{
		option("memory", "kill the job if it uses more memory than `SIZE`, such as 512M", "3/4 of the machine's"),
		option("cpus", "let the job use `N` processors, such as 2 or 0.5", "all"),
		option("pids", "kill the job if it has more than `N` processes and threads", "1024"),
		option("disk", "kill the job if it stores more than `SIZE` in /work, HOME and /tmp", "8GiB"),
		repeated("allow", "let the job connect to `HOST[:PORT]`, which is a name, *.NAME, an IP address, or one of the "+
			"presets @pypi, @npm, @debian, @github and @huggingface; with no PORT, 80 and 443"),
		option("net", "the job's network, `none|internet`; internet allows every public address, but not your LAN", "none"),
		option("wheels", "give the job this `SET` of Python packages from `playpen wheels add`, or "+
			"none; add @sha256:HEX for one exact version",
			"the set named default"),
		option("container", "use the container `NAME` from `playpen containers add` as the job's "+
			"system; add @sha256:HEX for one exact version",
			"the machine's own"),
	}
}

// inputFlags say what is sent.
func inputFlags() []cli.Flag {
	return []cli.Flag{
		repeated("file",
			"also send a file or a folder, given as `PATH[:DEST]`; it arrives in /work under its base name, or as DEST; a "+
				"DEST that ends in / is a folder"),
		repeated("exclude", "do not send the files of a folder that match `GLOB`, like a line in .playpenignore"),
		option("entry", "when a folder is sent, the `FILE` in it to run",
			"main.*, __main__.*, run.*, index.*, or the only script"),
		option("lang", "run the script with the interpreter `NAME`, such as python, bash or node",
			"chosen by its #! line, then by its extension; Python for stdin"),
	}
}

func unconfinedFlag() cli.Flag {
	return toggle("unconfined",
		"use no sandbox; the machine's runner must allow this, and the machine should be reset afterwards")
}

// hostFlags give a job what only this computer has. A published script can have none of it.
func hostFlags() []cli.Flag {
	return []cli.Flag{
		repeated("secret", "given `NAME@HOST[:PORT]`, let the job use your variable $NAME in HTTPS requests to HOST "+
			"without ever seeing its value"),
		repeated("host-port", "let the job reach `PORT` of this computer, such as a local model's, as localhost:PORT"),
	}
}

func envFlags() []cli.Flag {
	return []cli.Flag{
		repeated("env", "set a variable for the job, given as `NAME[=VALUE]`; NAME alone passes on your own value, and no "+
			"variable is passed otherwise"),
		repeated("env-file", "set the variables that a dotenv `FILE` lists; --env overrides them"),
	}
}

func labelFlag() cli.Flag {
	return repeated("label",
		"tag the run with `KEY=VALUE`, to find it by later; when a workspace is started, tag all of its runs")
}

func stdinFlag() cli.Flag {
	return option("stdin", "give the job `FILE` as its stdin; - reads this command's "+
		"stdin to its end, and sends that", "empty")
}

func mergeFlag() cli.Flag {
	return toggle("merge", "send the job's stderr to its stdout, which keeps their lines in order")
}

func outFlag() cli.Flag { return option("out", "save the outputs in `DIR`", "playpen-out/ID") }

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
