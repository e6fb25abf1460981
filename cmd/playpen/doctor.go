package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/protocol/text"
)

// A verdict is how one check came out. Only a fault makes doctor fail.
type verdict string

const (
	healthy verdict = "ok"
	warning verdict = "warning"
	faulty  verdict = "fault"
)

type finding struct {
	Check  string  `json:"check"`
	Status verdict `json:"status"`
	Detail string  `json:"detail"`
	// Fix is the next step. Every warning and fault has one.
	Fix string `json:"fix,omitempty"`
}

// A doctor examines a host. It changes no setting and no key, and needs no running server.
type doctor struct {
	operator
	findings []finding
}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:  "doctor",
		Usage: "check this host, its bucket and its machines, and say what to do about each fault",
		Description: "It exits with 1 if it finds a fault; a warning does not count. To test the bucket it stores a few small objects, and removes them.\n\n" +
			"  playpen doctor --json",
		Flags: []cli.Flag{console.JSONFlag()},
		Action: func(c *cli.Context) error {
			if _, err := console.Args(c, 0, 0); err != nil {
				return err
			}
			h, err := home.FindHost()
			if err != nil {
				return err
			}
			d := &doctor{operator: newOperator(h)}
			if d.examine(c); c.Context.Err() != nil {
				return c.Context.Err()
			}
			return d.report(c)
		},
	}
}

func (d *doctor) examine(c *cli.Context) {
	if !d.home.Exists() {
		d.add(faulty, "config", "run `playpen init`, or set $PLAYPEN_HOME to the right folder", "%s is not set up as a host", d.home)
		return
	}
	config, configErr := d.home.Config()
	if d.passes("config", configErr, "correct the file") {
		d.add(healthy, "config", "", "%s", d.home.ConfigFile())
	}
	d.checkKeys()
	d.checkPermissions(config)
	server := d.askServer(c.Context)
	machines, ledgerErr := d.machines(server)
	d.checkServer(server, len(machines) > 0)
	if configErr == nil {
		d.checkSettings(config, server)
		d.checkPorts(c.Context, config, server)
		d.checkAddresses(config)
		d.checkSpace(config)
		d.checkBucket(c.Context, config)
	}
	mendLedger := "put " + d.home.Ledger() + " back from a backup, or move it away and run `playpen init --new-ledger`"
	if d.passes("ledger", ledgerErr, mendLedger) {
		d.checkMachines(machines, server)
	}
}

func (d *doctor) add(status verdict, check, fix, format string, args ...any) {
	d.findings = append(d.findings, finding{Check: check, Status: status, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

// passes records err, if there is one, as a fault. Errors end in their next step; fix serves those that do not.
func (d *doctor) passes(check string, err error, fix string) bool {
	if err == nil {
		return true
	}
	cause, step := err.Error(), ""
	if at := strings.LastIndex(cause, "; "); at >= 0 && strings.Count(cause[at:], ")") <= strings.Count(cause[at:], "(") {
		cause, step = cause[:at], cause[at+2:]
	}
	d.add(faulty, check, cmp.Or(step, fix), "%s", cause)
	return false
}

func (d *doctor) report(c *cli.Context) (err error) {
	var rows [][]string
	faults := 0
	for _, f := range d.findings {
		if rows = append(rows, []string{string(f.Status), f.Check, f.Detail}); f.Fix != "" {
			rows = append(rows, []string{"", "", "→ " + f.Fix})
		}
		if f.Status == faulty {
			faults++
		}
	}
	if c.Bool("json") {
		err = console.JSON(c, d.findings)
	} else {
		err = console.Table(c, rows)
	}
	if err == nil && faults > 0 {
		err = fmt.Errorf("found %s", text.Count(faults, "fault"))
	}
	return err
}
