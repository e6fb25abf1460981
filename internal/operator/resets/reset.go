package resets

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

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
			return p.client.Socket.Reset(ctx, plan.Machine, order, func(stage job.ResetStage) {
				if stage != job.ByHand {
					p.out.Say("%s is %s", plan.Machine, stage)
				} else if !order.Done {
					go p.awaitOperator(ctx, plan.Machine, stdin)
				}
			})
		})
	}
	if err := all.Wait(); err != nil {
		return "", err
	}
	usage, err := p.ledger.Histories()
	return usage[plans[0].Machine].ResetTo, err
}

const byHand = `%[1]s takes no more work. To put it back:
  1. Hold its power button until it is off.
  2. Plug in its rescue stick, switch it on, and pick the stick in the firmware's boot menu.
     (To make one: playpen-reimage rescue --for %[1]s stick.img)
  3. Restore its image there, pull the stick out, and start it from its disk.
Then press Enter here, or later run: playpen-reimage reset --done %[1]s
`

// awaitOperator tells the host once the operator says that the machine is restored.
// The machine cannot be trusted to say so itself.
func (p Plans) awaitOperator(ctx context.Context, machine string, stdin io.Reader) {
	fmt.Fprintf(p.out.Stderr, byHand, machine)
	if _, err := bufio.NewReader(io.LimitReader(stdin, 256)).ReadString('\n'); err == nil {
		// The call that is already waiting reports how it ends.
		_ = p.client.Socket.Reset(ctx, machine, job.ResetOrder{Done: true}, func(job.ResetStage) {})
	}
}
