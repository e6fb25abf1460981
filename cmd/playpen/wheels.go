package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/packages/wheels"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/signing"
	"playpen/storage/share"
	"playpen/storage/tree"
)

func wheelsCommand() *cli.Command {
	return &cli.Command{
		Name:        "wheels",
		Usage:       "give jobs Python packages with no network",
		Description: "  playpen wheels add pandas matplotlib\n  playpen wheels add --name report -r requirements.txt",
		Subcommands: []*cli.Command{{
			Name:        "add",
			Usage:       "fetch wheels for a machine's Python, and sign them into a set",
			ArgsUsage:   "(-r FILE | PACKAGE | FILE.whl)…",
			Description: "  playpen wheels add pandas matplotlib\n  playpen wheels add --name report -r requirements.txt",
			Flags: append([]cli.Flag{
				&cli.StringFlag{Name: "name", Usage: "the `SET` to add to", Value: job.DefaultWheels},
				&cli.StringSliceFlag{Name: "requirement", Aliases: []string{"r"}, Usage: "add what the requirements `FILE` lists", KeepSpace: true},
				&cli.StringFlag{Name: "for", Usage: "the `MACHINE` whose Python to ask", DefaultText: "any; this computer if none has joined"},
				&cli.StringFlag{Name: "container", Usage: "ask the Python of the container `NAME`"},
				&cli.StringFlag{Name: "platform", Usage: "ask no machine, and fetch for `P`, such as 3.11.2/x86_64/glibc-2.36"},
				console.JSONFlag(),
			}, pipFlags()...),
			Before: console.ShowTransfers,
			Action: addWheels,
		}, {
			Name:        "list",
			Usage:       "list the packages of every set, or of one",
			ArgsUsage:   "[SET]",
			Description: "  playpen wheels list --sbom default",
			Flags:       []cli.Flag{&cli.BoolFlag{Name: "sbom", Usage: "print a CycloneDX document"}, console.JSONFlag()},
			Action:      withHost(0, 1, listWheels),
		}, removePackageCommand(share.Wheels)},
	}
}

// pipFlags mean what they do to pip, so that a `pip install` line from a project's manual can be pasted.
func pipFlags() []cli.Flag {
	list := func(name, usage string, aliases ...string) cli.Flag {
		return &cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}
	}
	return []cli.Flag{
		list("constraint", "keep to the versions that `FILE` allows", "c"),
		list("index-url", "use the package index at `URL`", "i"),
		list("extra-index-url", "also use the package index at `URL`"),
		list("find-links", "also look for wheels in the folder or page `PLACE`", "f"),
		list("only-binary", "go back to older versions of `PACKAGES`, or of :all:, to find wheels"),
		&cli.BoolFlag{Name: "no-index", Usage: "use no package index"},
		&cli.BoolFlag{Name: "pre", Usage: "also consider pre-releases"},
	}
}

func readWheelsRequest(c *cli.Context) wheels.Request {
	request := wheels.Request{
		Packages:    c.Args().Slice(),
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

func (o operator) describeWheels(c *cli.Context, v signing.Verified[job.Wheels]) (wheels.Set, []tree.Entry, error) {
	set := v.Predicate()
	index, err := tree.Read(c.Context, o.Share.Blobs(), set.Index)
	if err != nil {
		return wheels.Set{}, nil, fmt.Errorf("wheel set %s: %w; remove it, and add its packages again", set.Name, err)
	}
	return wheels.Set{Name: set.Name, Pin: v.Pin(), Platform: set.Platform, Size: set.Size, Packages: wheels.List(index.Entries())}, index.Entries(), nil
}

func listWheels(c *cli.Context, o operator, names []string) error {
	sets, err := listPackages(c, o, names, func(v signing.Verified[job.Wheels]) (wheels.Set, error) {
		set, _, err := o.describeWheels(c, v)
		return set, err
	})
	switch {
	case err != nil:
		return err
	case c.Bool("sbom"):
		return wheels.WriteSBOM(c.App.Writer, sets)
	case c.Bool("json") || len(sets) == 0:
		return console.List(c, sets, "there are none; start one with `playpen wheels add PACKAGE`", "", nil)
	}
	rows := [][]string{{"SET", "PLATFORM", "PACKAGE", "VERSION", "SIZE"}}
	for _, set := range sets {
		for _, p := range set.Packages {
			rows = append(rows, []string{set.Name, set.Platform.String(), p.Name, p.Version, text.Size(p.Size)})
		}
	}
	return console.Table(c, rows)
}

func addWheels(c *cli.Context) error {
	name := c.String("name")
	request := readWheelsRequest(c)
	switch {
	case len(request.Packages)+len(request.Files) == 0:
		return console.Usage(c, "add needs %s", c.Command.ArgsUsage)
	case strings.EqualFold(name, job.NoWheels):
		return console.Usage(c, "`--wheels none` means no set, so choose another --name")
	case c.IsSet("platform") && (c.IsSet("for") || c.IsSet("container")):
		return console.Usage(c, "--platform does not go with --for or --container")
	}
	o, err := newPackageHost(share.Wheels, name)
	if err != nil {
		return err
	}
	unlock, err := lockPackages(c, o, share.Wheels)
	if err != nil {
		return err
	}
	defer unlock()
	release, err := o.HoldShare(c.Context)
	if err != nil {
		return err
	}
	defer release()
	var before wheels.Set
	if v, err := client.Package[job.Wheels](c.Context, o.Client, name); err == nil {
		if before, request.Have, err = o.describeWheels(c, v); err != nil {
			return err
		}
	} else if !errors.Is(err, share.ErrNotFound) {
		return err
	}
	if request.Platform, err = choosePlatform(c, o, before); err != nil {
		return err
	}
	console.Say(c, "fetching wheels for %s", request.Platform)
	entries, notes, err := wheels.Gather(c.Context, request, o.Share.Blobs())
	if err != nil {
		return err
	}
	for _, note := range notes {
		console.Say(c, "%s", note)
	}
	files, err := o.StoreIndex(c.Context, name, entries)
	if err != nil {
		return err
	}
	v, err := publishPackage(c, o, job.Wheels{Files: files, Platform: request.Platform})
	if err != nil {
		return err
	}
	set, _, err := o.describeWheels(c, v)
	if err != nil {
		return err
	}
	for _, old := range before.Packages {
		if i := slices.IndexFunc(set.Packages, func(f wheels.File) bool { return f.Name == old.Name }); i >= 0 && set.Packages[i].Version != old.Version {
			console.Say(c, "%s replaces %s", set.Packages[i].Wheel, old.Wheel)
		}
	}
	console.Say(c, "the set %s has %s (%s)", name, text.Count(len(set.Packages), "package"), text.Size(set.Size))
	return console.Report(c, set, "%s", share.Name{Base: name, Pin: set.Pin})
}
