package resets

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"playpen/internal/cli/console/progress"
	"playpen/internal/protocol/job"
)

// Reset gives the order to a machine or to all of a pool, and waits until it is carried out.
// It returns what they were last reset to. If one must be restored by hand, a line on stdin says that it has been.
func (p Plans) Reset(ctx context.Context, name string, order job.ResetOrder, stdin io.Reader) (to string, _ error) {
	plans, err := p.of(name)
	if err != nil {
		return "", err
	}
	var all errgroup.Group
	for _, plan := range plans {
		all.Go(func() error {
			r := reporter{machine: plan.Machine, out: p.out, bar: progress.New(p.out.Stderr)}
			defer r.bar.Clear()
			return p.client.Socket.Reset(ctx, plan.Machine, order, func(now job.ResetProgress) {
				if now.Stage == job.ByHand && r.last.Stage != job.ByHand && !order.Done {
					p.printSteps(plan.Machine)
					go p.awaitOperator(ctx, plan.Machine, stdin)
				}
				r.show(now)
			})
		})
	}
	if err := all.Wait(); err != nil {
		return "", err
	}
	usage, err := p.ledger.Histories()
	return usage[plans[0].Machine].ResetTo, err
}

const (
	firstSteps = `%[1]s takes no more work. To put it back:
  1. Hold its power button until it is off.
  2. Plug in its rescue stick, switch it on, and pick the stick in the firmware's boot menu.
     (To make one: playpen-reimage rescue --for %[1]s stick.img)
`
	recordedStep = "  3. Take the stick out when it says so. It restores the image %s, and restarts by itself.\n"
	menuStep     = "  3. Type restore there. Then type reboot, and take the stick out.\n"
	otherWays    = "If you restore it in another way, then press Enter here, " +
		"or later run: playpen-reimage reset --done %s\n"
)

func (p Plans) printSteps(machine string) {
	steps := fmt.Sprintf(firstSteps, machine)
	if restore, _ := p.ledger.RestoreOf(machine); restore.Disk != "" {
		steps += fmt.Sprintf(recordedStep, restore.Image)
	} else {
		steps += menuStep
	}
	fmt.Fprintf(p.out.Stderr, "%s"+otherWays, steps, machine)
}

// awaitOperator tells the host once the operator says that the machine is restored.
// The machine's own system cannot be trusted to say so.
func (p Plans) awaitOperator(ctx context.Context, machine string, stdin io.Reader) {
	if _, err := bufio.NewReader(io.LimitReader(stdin, 256)).ReadString('\n'); err == nil {
		// The call that is already waiting reports how it ends.
		_ = p.client.Socket.Reset(ctx, machine, job.ResetOrder{Done: true}, func(job.ResetProgress) {})
	}
}
