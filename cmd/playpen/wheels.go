package main

import (
	"cmp"
	"context"
	"math"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/packages"
	"playpen/internal/operator/packages/wheels"
	"playpen/internal/operator/terminal"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

func wheelsCommand() *cli.Command {
	return &cli.Command{
		Name:  "wheels",
		Usage: "manage Python packages for jobs that have no network",
		Description: "A wheel set is a named group of Python packages, which the host downloads and signs. Jobs get " +
			"the set named default, unless --wheels names another.\n\n" +
			"  playpen wheels add pandas matplotlib\n" +
			"  playpen wheels add --name report -r requirements.txt",
		Subcommands: []*cli.Command{{
			Name:      "add",
			Usage:     "download Python packages and their dependencies into a wheel set",
			ArgsUsage: "(-r FILE | PACKAGE | FILE.whl)…",
			Description: "It uses pip on this computer to choose wheels that fit a machine's Python, and runs none of their " +
				"code here. It prints SET@sha256:HEX, which names exactly this version of the set. --constraint and the " +
				"flags below it mean the same as in pip.\n\n" +
				"  playpen wheels add pandas matplotlib\n" +
				"  playpen wheels add --name report -r requirements.txt",
			Flags: fetchFlags(
				&cli.StringFlag{Name: "name", Usage: "add the packages to this `SET`", Value: job.DefaultWheels},
				repeated("requirement", "add the packages that a requirements `FILE` lists", "r"),
			),
			Before: console.ShowTransfers,
			Action: withSession(0, math.MaxInt, addWheels),
		}, {
			Name:        "refetch",
			Usage:       "download a whole set again, for a machine whose Python has changed",
			ArgsUsage:   "[SET]",
			Description: "  playpen wheels refetch --for laptop default",
			Flags:       fetchFlags(),
			Before:      console.ShowTransfers,
			Action: withSetUpHost(0, 1, func(c *cli.Context, s terminal.Session, names []string) error {
				return fetchWheels(c, s, append(names, job.DefaultWheels)[0], readWheelsRequest(c), packagesOf(s).RefetchWheels)
			}),
		}, {
			Name:        "list",
			Usage:       "list the packages in every wheel set, or in one",
			ArgsUsage:   "[SET]",
			Description: "  playpen wheels list --sbom default",
			Flags:       withJSON(toggle("sbom", "print a software bill of materials, in CycloneDX format")),
			Action:      withSetUpHost(0, 1, listWheels),
		}, removePackageCommand(share.Wheels, "wheel set")},
	}
}

// fetchFlags returns a verb's own flags, and those that say for which Python and from where to fetch.
func fetchFlags(own ...cli.Flag) []cli.Flag {
	return append(withJSON(append(own,
		option("for", "choose wheels for the Python of this `MACHINE`", "any machine, or this computer if none has joined"),
		option("container", "choose wheels for the Python of the container `NAME`", ""),
		option("platform", "choose wheels for `PLATFORM` without asking a machine, such as 3.11.2/x86_64/glibc-2.36", ""),
	)...), pipFlags()...)
}

// pipFlags mean what they do to pip, so that a `pip install` line from a project's manual can be pasted.
func pipFlags() []cli.Flag {
	return []cli.Flag{
		repeated("constraint", "use only the versions that a constraints `FILE` allows", "c"),
		repeated("index-url", "use the package index at `URL`", "i"),
		repeated("extra-index-url", "also use the package index at `URL`"),
		repeated("find-links", "also look for wheels at `LOCATION`, a folder or a web page", "f"),
		repeated("only-binary", "take older versions of `PACKAGES`, or of :all:, if the newest have no wheels"),
		toggle("no-index", "use no package index"),
		toggle("pre", "also consider pre-releases"),
	}
}

func readWheelsRequest(c *cli.Context) wheels.Request {
	request := wheels.Request{
		Files:       c.StringSlice("requirement"),
		Constraints: c.StringSlice("constraint"),
		Stdin:       os.Stdin,
	}
	for _, name := range []string{"index-url", "extra-index-url", "find-links", "only-binary"} {
		for _, value := range c.StringSlice(name) {
			request.Options = append(request.Options, "--"+name+"="+value)
		}
	}
	for _, name := range []string{"no-index", "pre"} {
		if c.Bool(name) {
			request.Options = append(request.Options, "--"+name)
		}
	}
	return request
}

func listWheels(c *cli.Context, s terminal.Session, names []string) error {
	sets, err := packagesOf(s).WheelSets(c.Context, names)
	switch {
	case err != nil:
		return err
	case c.Bool("sbom"):
		return wheels.WriteSBOM(c.App.Writer, sets)
	case s.AsJSON || len(sets) == 0:
		return console.List(c, sets, "there are none; start one with `playpen wheels add PACKAGE`", "", nil)
	}
	rows := [][]string{{"SET", "PLATFORM", "PACKAGE", "VERSION", "SIZE"}}
	for _, set := range sets {
		for _, p := range set.Packages {
			rows = append(rows, []string{set.Name, set.Platform.String(), p.Name, p.Version, text.Size(p.Size)})
		}
	}
	return s.Table(rows)
}

func addWheels(c *cli.Context, s terminal.Session, named []string) error {
	name := c.String("name")
	request := readWheelsRequest(c)
	request.Packages = named
	switch {
	case len(request.Packages)+len(request.Files) == 0:
		return console.Usage(c, "add needs %s", c.Command.ArgsUsage)
	case strings.EqualFold(name, job.NoWheels):
		return console.Usage(c, "`--wheels none` means no set, so choose another --name")
	}
	return fetchWheels(c, s, name, request, packagesOf(s).AddWheels)
}

// A wheelsFetcher is a method of packages.Store.
type wheelsFetcher func(context.Context, string, wheels.Request, packages.Target) (wheels.Set, error)

func fetchWheels(c *cli.Context, s terminal.Session, name string, request wheels.Request, fetch wheelsFetcher) error {
	err := cmp.Or(console.Exclusive(c, "platform", "for", "container"),
		console.NotEmpty(c, "platform", "for", "container"))
	if err != nil {
		return err
	}
	target := packages.Target{Platform: c.String("platform"), Machine: c.String("for"), Container: c.String("container")}
	set, err := fetch(c.Context, name, request, target)
	if err != nil {
		return err
	}
	s.Say("the set %s has %s (%s)", name, text.Count(len(set.Packages), "package"), text.Size(set.Size))
	return s.Report(set, "%s", share.Name{Base: name, Pin: set.Pin})
}
