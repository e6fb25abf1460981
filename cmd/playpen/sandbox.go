package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/client"
	"playpen/internal/console"
	"playpen/internal/job"
	"playpen/internal/text"
	"playpen/storage/share"
)

// sandboxFlags say what a program may use and reach.
func sandboxFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "memory", Usage: "kill the job past `N` of memory, such as 512M", DefaultText: "3/4 of the machine's"},
		&cli.StringFlag{Name: "cpus", Usage: "let the job use `N` processors, such as 2 or 0.5", DefaultText: "all"},
		&cli.StringFlag{Name: "pids", Usage: "kill the job past `N` processes and threads", DefaultText: "1024"},
		&cli.StringFlag{Name: "disk", Usage: "kill the job past `N` in its folder, HOME and /tmp", DefaultText: "8GiB"},
		repeated("allow", "let the job reach `HOST[:PORT]`: a name, *.NAME or an address; no port means 80 and 443"),
		&cli.StringFlag{Name: "net", Usage: "`none|internet`; the internet leaves out the LAN", DefaultText: "none"},
		&cli.StringFlag{Name: "wheels", Usage: "the `SET` of Python packages, or none", DefaultText: "the set named default"},
		&cli.StringFlag{Name: "container", Usage: "use the image `NAME` as the job's root", DefaultText: "the machine's system"},
	}
}

// readSandbox applies those flags to p. What they leave out stays as a published script has it.
func readSandbox(c *cli.Context, o operator, p *client.Pack) error {
	program := &p.Program
	if err := readLimits(c, &program.Limits.Resources); err != nil {
		return err
	}
	if err := readNetwork(c, &program.Network); err != nil {
		return err
	}
	implied := !c.IsSet("wheels") && !c.Bool("published")
	if implied {
		program.Wheels = job.DefaultWheels
	} else if c.IsSet("wheels") {
		program.Wheels = c.String("wheels")
	}
	if program.Wheels == job.NoWheels {
		program.Wheels = ""
	} else if program.Wheels != "" || c.IsSet("wheels") {
		if err := pin[job.Wheels](c, o, p, &program.Wheels); implied && errors.Is(err, share.ErrNotFound) {
			program.Wheels = ""
		} else if err != nil {
			return fmt.Errorf("--wheels: %w", err)
		}
	}
	if c.IsSet("container") {
		program.Container = c.String("container")
	}
	if program.Container != "" || c.IsSet("container") {
		if err := pin[job.Container](c, o, p, &program.Container); err != nil {
			return fmt.Errorf("--container: %w", err)
		}
	}
	if c.Bool("unconfined") {
		return program.NeedsSandbox()
	}
	return nil
}

// pin adds the pin to the name of a package that p is to use.
func pin[T job.Package](c *cli.Context, o operator, p *client.Pack, name *string) error {
	v, err := findPackage[T](c, o, *name)
	if err != nil {
		return err
	}
	files := v.Predicate().Named()
	*name = share.Name{Base: files.Name, Pin: v.Pin()}.String()
	p.PackagesSize += files.Size
	return nil
}

func readLimits(c *cli.Context, r *job.Resources) error {
	scaled := func(by float64) func(string) (int64, error) {
		return func(s string) (int64, error) {
			n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
			if err != nil || !(math.Abs(n) < 1e12) || by == 1 && n != math.Trunc(n) {
				return 0, fmt.Errorf("%.40q is not a count; write it like 2", s)
			}
			return int64(math.Round(n * by)), nil
		}
	}
	for _, flag := range []struct {
		name  string
		to    *int64
		parse func(string) (int64, error)
	}{
		{"memory", &r.Memory, text.ParseSize}, {"cpus", &r.MilliCPUs, scaled(1000)}, {"pids", &r.Pids, scaled(1)}, {"disk", &r.Disk, text.ParseSize},
	} {
		if !c.IsSet(flag.name) {
			continue
		}
		var err error
		if *flag.to, err = flag.parse(c.String(flag.name)); err != nil {
			return fmt.Errorf("--%s: %w", flag.name, err)
		} else if *flag.to <= 0 {
			return console.Usage(c, "--%s must be more than 0", flag.name)
		}
	}
	return r.Check()
}

func readNetwork(c *cli.Context, n *job.Network) error {
	switch mode := strings.ToLower(c.String("net")); {
	case !c.IsSet("net"):
	case mode == "none" || mode == "internet":
		*n = job.Network{Internet: mode == "internet"}
	default:
		return console.Usage(c, "--net is none or internet, and not %q; name single hosts with --allow", c.String("net"))
	}
	for _, list := range c.StringSlice("allow") {
		for _, host := range strings.Split(list, ",") {
			rule, err := job.ParseRule(host)
			if err != nil {
				return err
			}
			if !slices.Contains(n.Allow, rule.String()) {
				n.Allow = append(n.Allow, rule.String())
			}
		}
	}
	return nil
}

// describeSandbox returns a row for each of those settings that is not at its default.
func describeSandbox(p job.Program) (rows [][]string) {
	add := func(set bool, name, value string) {
		if set {
			rows = append(rows, []string{name, value})
		}
	}
	add(p.Limits.Memory > 0, "memory", text.Size(p.Limits.Memory))
	add(p.Limits.MilliCPUs > 0, "cpus", fmt.Sprint(float64(p.Limits.MilliCPUs)/1000))
	add(p.Limits.Pids > 0, "pids", fmt.Sprint(p.Limits.Pids))
	add(p.Limits.Disk > 0, "disk", text.Size(p.Limits.Disk))
	add(p.Network.Internet, "net", "internet")
	for _, rule := range p.Network.Allow {
		add(true, "allow", rule)
	}
	add(p.Wheels != "", "wheels", p.Wheels)
	add(p.Container != "", "container", p.Container)
	return rows
}
