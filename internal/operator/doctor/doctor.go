// Package doctor checks a host, its bucket and its machines, and gives the next step for each fault.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"playpen/internal/cli/console"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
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
	*client.Client
	// deep has it read all of the share, and run a job on each connected machine.
	deep     bool
	findings []finding
}

// Run prints what it finds, and returns an error if any of that is a fault.
func Run(ctx context.Context, c *client.Client, out console.Printer, deep bool) error {
	d := &doctor{Client: c, deep: deep}
	d.examine(ctx)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return d.report(out)
}

func (d *doctor) examine(ctx context.Context) {
	if !d.Home.Exists() {
		d.add(faulty, "config", "run `playpen init`, or set $PLAYPEN_HOME to the right folder",
			"%s is not set up as a host", d.Home)
		return
	}
	config, configErr := d.Home.Config()
	if d.passes("config", configErr, "correct the file") {
		d.ok("config", "%s", d.Home.ConfigFile())
	}
	keys := d.Home.Keys().Pairs()
	d.checkKeys(keys)
	d.checkPermissions(config, keys)
	server := d.askServer(ctx)
	machines, ledgerErr := d.machines(server)
	d.checkServer(server, len(machines) > 0)
	if configErr == nil {
		d.checkSettings(config, server)
		d.checkPorts(ctx, config, server)
		d.checkAddresses(config)
		d.checkSpace(config)
		d.checkBucket(ctx, config)
	}
	d.checkShare(ctx)
	restoreLedger := "put " + d.Home.Ledger() + " back from a backup, or move it away and run `playpen init --new-ledger`"
	if d.passes("ledger", ledgerErr, restoreLedger) {
		d.checkMachines(ctx, machines, server)
	}
}

// Worst returns a machine's worst fault or warning and its next step, if it has one. It looks at nothing else.
func Worst(m fleet.Machine, serving bool) (trouble, nextStep string) {
	d := &doctor{}
	d.checkMachine("", m, serving)
	for _, status := range []verdict{faulty, warning} {
		for _, f := range d.findings {
			if f.Status == status {
				return f.Detail, f.Fix
			}
		}
	}
	return "", ""
}

func (d *doctor) add(status verdict, check, fix, format string, args ...any) {
	d.findings = append(d.findings, finding{Check: check, Status: status, Detail: fmt.Sprintf(format, args...), Fix: fix})
}

func (d *doctor) ok(check, format string, args ...any) { d.add(healthy, check, "", format, args...) }

// passes reports whether err is nil, and otherwise records it as a fault. Most errors end with a next step after a
// semicolon, which becomes the finding's fix. The others get the given fix.
func (d *doctor) passes(check string, err error, fix string) bool {
	if err == nil {
		return true
	}
	cause, step := err.Error(), ""
	at := strings.LastIndex(cause, "; ")
	inBrackets := strings.Count(cause[at+1:], ")") > strings.Count(cause[at+1:], "(")
	if at >= 0 && !inBrackets {
		cause, step = cause[:at], cause[at+2:]
	}
	d.add(faulty, check, cmp.Or(step, fix), "%s", cause)
	return false
}

func (d *doctor) report(out console.Printer) (err error) {
	var rows [][]string
	faults := 0
	for _, f := range d.findings {
		rows = append(rows, []string{string(f.Status), f.Check, f.Detail})
		if f.Fix != "" {
			rows = append(rows, []string{"", "", "→ " + f.Fix})
		}
		if f.Status == faulty {
			faults++
		}
	}
	if out.AsJSON {
		err = out.JSON(d.findings)
	} else {
		err = out.Table(rows)
	}
	if err == nil && faults > 0 {
		err = fmt.Errorf("found %s", text.Count(faults, "fault"))
	}
	return err
}
