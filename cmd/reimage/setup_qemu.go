package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/fleet"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/text"
	"playpen/provisioning/qemu"
)

const maxPool = 64

func qemuDriver() driver {
	return driver{[]cli.Flag{
		&cli.StringFlag{Name: "image", Category: "qemu", Usage: "the golden `IMAGE`, built without --for"},
		&cli.IntFlag{Name: "count", Category: "qemu", Value: 1, Usage: "a pool of `N` VMs, named MACHINE-1 and so on"},
		&cli.StringFlag{Name: "accel", Category: "qemu", Value: "auto", Usage: "`A` is kvm, tcg, or auto for KVM if it works"},
		&cli.StringFlag{Name: "memory", Category: "qemu", Value: "2G", Usage: "each VM has `N` bytes"},
		&cli.IntFlag{Name: "cpus", Category: "qemu", Value: 2, Usage: "each VM has `N` processors"},
		&cli.BoolFlag{Name: "open-network", Category: "qemu", Usage: "let VMs reach the internet, your LAN and this computer's loopback"},
		&cli.BoolFlag{Name: "sandboxed-only", Category: "qemu", Usage: "have VMs refuse unconfined jobs"},
	}, checkQEMU}
}

// checkQEMU starts a VM and throws it away. The boot that this takes is kept for playpen-serve.
func checkQEMU(c *cli.Context, host home.Host, plan ledger.Plan) (_ any, err error) {
	o := qemu.Options{Dir: host.Pool(plan.Pool), Logf: console.Sayer(c)}
	if plan.Settings == nil {
		err = require(c, "image")
	} else {
		err = json.Unmarshal(plan.Settings, &o.Settings)
	}
	memory, sizeErr := text.ParseSize(c.String("memory"))
	if err := cmp.Or(err, sizeErr); err != nil {
		return nil, err
	}
	for flag, take := range map[string]func(){
		"image":          func() { o.Image = c.String("image") },
		"accel":          func() { o.Accel = strings.ToLower(c.String("accel")) },
		"memory":         func() { o.Memory = memory },
		"cpus":           func() { o.CPUs = c.Int("cpus") },
		"open-network":   func() { o.OpenNetwork = c.Bool("open-network") },
		"sandboxed-only": func() { o.SandboxedOnly = c.Bool("sandboxed-only") },
	} {
		if plan.Settings == nil || c.IsSet(flag) {
			take()
		}
	}
	if o.Golden, o.Content, err = openImage(ownShare{host: host}, o.Image); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(c.Context, plan.Timeout, fmt.Errorf("no VM within the --timeout of %s", text.Duration(plan.Timeout)))
	defer cancel()
	vm, err := qemu.Start(ctx, o)
	if err != nil {
		return nil, err
	}
	vm.Stop()
	console.Say(c, "a VM starts under %s", strings.ToUpper(vm.Accel))
	return o.Settings, nil
}

// poolFor is machinesFor where the host makes the machines. It sets plan.Pool.
func poolFor(c *cli.Context, l *ledger.Ledger, plan *ledger.Plan) (names []string, retired []ledger.Record, _ error) {
	count := c.Int("count")
	if count < 1 || count > maxPool {
		return nil, nil, console.Usage(c, "--count must be from 1 to %d", maxPool)
	}
	old, err := l.PlansFor(plan.Machine)
	if err != nil && !errors.Is(err, ledger.ErrNotFound) {
		return nil, nil, err
	}
	if plan.Pool = plan.Machine; len(old) > 0 && strings.EqualFold(old[0].Pool, plan.Pool) {
		if plan.Pool = old[0].Pool; !c.IsSet("count") {
			count = len(old)
		}
	} else if err := (fleet.Fleet{Ledger: l}).CheckFree(plan.Pool); err != nil {
		return nil, nil, err
	}
	for i := range count {
		name := plan.Pool
		if count > 1 {
			name = fmt.Sprintf("%s-%d", plan.Pool, i+1)
		}
		if name != plan.Pool && !slices.ContainsFunc(old, func(p ledger.Plan) bool { return p.Machine == name }) {
			if err := (fleet.Fleet{Ledger: l}).CheckFree(name); err != nil {
				return nil, nil, err
			}
		}
		names = append(names, name)
	}
	for _, p := range old {
		if !slices.Contains(names, p.Machine) {
			retired = append(retired, ledger.Retirement(p.Machine))
		}
	}
	return names, retired, nil
}
