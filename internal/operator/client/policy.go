package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/refusal"
	"playpen/internal/protocol/text"
	"playpen/storage/share"
)

// DefaultWait is how long a run waits for a machine to connect.
const DefaultWait = 30 * time.Second

// badSetting takes the name of a flag. Python has a keyword of the same name, but for those that take a list.
func badSetting(name string, problem error) error {
	keyword := cmp.Or(map[string]string{"secret": "secrets", "host-port": "host_ports"}[name], name)
	return refusal.BadSetting.With(refusal.Fields{"setting": name, "keyword": keyword, "problem": problem.Error()})
}

// Limits returns limits with those that the policy sets in their place.
func (p Policy) Limits(limits job.Limits) (job.Limits, error) {
	settings := []struct {
		name, value string
		parse       func(string) (int64, error)
		field       *int64
	}{
		{"timeout", p.Timeout, parseMilliseconds, &limits.TimeoutMS},
		{"memory", p.Memory, text.ParseSize, &limits.Memory},
		{"cpus", p.CPUs, countIn(1000), &limits.MilliCPUs},
		{"pids", p.Pids, countIn(1), &limits.Pids},
		{"disk", p.Disk, text.ParseSize, &limits.Disk},
	}
	for _, s := range settings {
		if s.value == "" {
			continue
		}
		n, err := s.parse(s.value)
		if err == nil && n <= 0 {
			err = errors.New("it must be more than 0")
		}
		if err != nil {
			return limits, badSetting(s.name, err)
		}
		*s.field = n
	}
	return limits, limits.Check()
}

func parseMilliseconds(s string) (int64, error) {
	d, err := text.ParseDuration(s)
	if d > 0 {
		d = max(d, time.Millisecond)
	}
	return d.Milliseconds(), err
}

// countIn returns a parser of a number that is kept in units of 1/parts. With one part it takes whole numbers only.
func countIn(parts float64) func(string) (int64, error) {
	return func(s string) (int64, error) {
		n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
		inRange := math.Abs(n) < 1e12
		splitsWhole := parts == 1 && n != math.Trunc(n)
		if err != nil || !inRange || splitsWhole {
			return 0, fmt.Errorf("%.40q is not a count; write it like 2", s)
		}
		return int64(math.Round(n * parts)), nil
	}
}

// network returns what a job may reach. A value of Net replaces the given network, and Allow adds to it.
func (p Policy) network(network job.Network) (job.Network, error) {
	switch strings.ToLower(p.Net) {
	case "":
	case "none":
		network = job.Network{}
	case "internet":
		network = job.Network{Internet: true}
	default:
		err := fmt.Errorf("it must be none or internet, not %q; name single hosts with allow", p.Net)
		return network, badSetting("net", err)
	}
	for _, list := range p.Allow {
		for host := range strings.SplitSeq(list, ",") {
			rules, err := job.ParseRules(host)
			if err != nil {
				return network, err
			}
			for _, rule := range rules {
				network.Add(rule)
			}
		}
	}
	err := p.addHostAccess(&network)
	return network, err
}

func (p Policy) wait(detached bool) (time.Duration, error) {
	switch {
	case p.Wait == "" && detached:
		return job.NoWait, nil
	case p.Wait == "":
		return DefaultWait, nil
	}
	wait, err := text.ParseDuration(p.Wait)
	if err != nil {
		return 0, badSetting("wait", err)
	}
	return wait, nil
}

// applyPolicy puts r's policy into the program. What it leaves out stays as a published script has it.
func (p *Pack) applyPolicy(ctx context.Context, c *Client, r Request) (err error) {
	program, policy := &p.Program, r.Policy
	if program.Limits, err = policy.Limits(program.Limits); err != nil {
		return err
	}
	p.limitsNetwork = policy.Net != "" || len(policy.Allow) > 0 || !program.Network.IsZero()
	if program.Network, err = policy.network(program.Network); err != nil {
		return err
	}
	env := map[string]string{}
	maps.Copy(env, program.Env)
	maps.Copy(env, policy.Env)
	program.Env = env
	if err := cmp.Or(c.checkHostPorts(program.Network.HostPorts), p.readSecrets(policy)); err != nil {
		return err
	}
	if err := p.checkSecretsStay(policy); err != nil {
		return err
	}
	p.hintAtSecrets(policy.Env)

	program.Container = cmp.Or(policy.Container, program.Container)
	program.Wheels = cmp.Or(policy.Wheels, program.Wheels)
	p.choseNetwork, p.choseWheels = policy.Net != "" || !program.Network.IsZero(), program.Wheels != ""
	needsSandbox := r.Live.Action == "" || r.Live.Action == job.ActionStart
	if program.Wheels == job.NoWheels {
		program.Wheels = ""
	} else if program.Wheels == "" && !r.Published && needsSandbox {
		_, err := c.Share.Lookup(share.Wheels, share.Name{Base: job.DefaultWheels})
		if !errors.Is(err, share.ErrNotFound) {
			program.Wheels = job.DefaultWheels
		}
	}
	if err := p.pinPackages(ctx, c); err != nil {
		return err
	}
	if policy.Unconfined {
		return program.NeedsSandbox()
	}
	return nil
}

// pinPackages adds their pins to the names of the wheel set and the container that p uses.
func (p *Pack) pinPackages(ctx context.Context, c *Client) error {
	if err := pin[job.Wheels](ctx, c, p, &p.Program.Wheels); err != nil {
		return badSetting("wheels", err)
	}
	if err := pin[job.Container](ctx, c, p, &p.Program.Container); err != nil {
		return badSetting("container", err)
	}
	return nil
}

func pin[T job.Package](ctx context.Context, c *Client, p *Pack, name *string) error {
	if *name == "" {
		return nil
	}
	v, err := Package[T](ctx, c, *name)
	if err != nil {
		return err
	}
	files := v.Predicate().Named()
	*name = share.Name{Base: files.Name, Pin: v.Pin()}.String()
	p.packagesSize += files.Size
	return nil
}
