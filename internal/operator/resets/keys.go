package resets

import (
	"context"
	"errors"
	"fmt"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/operator/fleet"
)

// checkKeyIsSafe refuses to set up a machine whose only baseline holds a key that a job may have copied.
// If its owner accepts the machine as it is, the key is replaced, so that a second try succeeds.
func (p Plans) checkKeyIsSafe(ctx context.Context, plan ledger.Plan, accept bool) error {
	keys, err := p.ledger.Members.KeysOf(plan.Machine)
	if err != nil || keys.Golden > 0 || !keys.Exposed && keys.Outgoing == 0 {
		return err
	}
	if !accept && keys.Exposed {
		return fmt.Errorf("an unconfined job may have copied the key of %s, which would then outlast every reset; "+
			"put the machine back yourself if it is not clean, and add --new-baseline to have the key replaced", plan.Machine)
	}
	if err := p.ledger.CheckNoUnconfined(plan.Machine); err != nil {
		return err
	}
	replaced, err := fleet.MakeGolden(ctx, p.client, plan.Machine, ledger.Change{})
	if err != nil || replaced == "" {
		return err
	}
	return fmt.Errorf("%s take its snapshot again, and repeat this command", replaced)
}

// apply stores the plans of one machine or pool. If they are a machine's first with their driver, or its owner
// accepts it as it is, the key on its disk is the one in its baseline.
func (p Plans) apply(ctx context.Context, change ledger.Change, accept, isFirst bool) error {
	plan := change.Plans[0]
	keys, err := p.ledger.Members.KeysOf(plan.Machine)
	if err != nil {
		return err
	}
	// The image that a laptop is reset to holds a golden key already, if it has one at all.
	hasImageKey := (plan.Driver == ledger.ManualDriver || plan.Driver == ledger.NetbootDriver) && keys.Golden > 0
	isGolden := accept || isFirst && keys.Working != nil && !keys.Exposed && !hasImageKey
	if plan.Pool != "" || !isGolden {
		return p.client.Apply(ctx, change)
	}
	replaced, err := fleet.MakeGolden(ctx, p.client, plan.Machine, change)
	if replaced != "" {
		const format = "%s take its snapshot again, if this is to be its baseline, and run " +
			"`playpen-reimage setup --new-baseline %s`"
		p.out.Say(format, replaced, plan.Machine)
	}
	return err
}

// AcceptKey is Accept for a machine that has come back from that address with an ended key, because it was put
// back to a snapshot that the host was not told of.
func (p Plans) AcceptKey(ctx context.Context, name, address string) (Stored, error) {
	plans, err := p.of(name)
	if err != nil {
		return Stored{}, err
	}
	key, err := p.ledger.Members.KeyTriedFrom(plans[0].Machine, address)
	if errors.Is(err, ledger.ErrNotFound) {
		err = fmt.Errorf("no earlier key of %s has first tried to connect from %q; see `playpen machines`", name, address)
	}
	if err != nil {
		return Stored{}, err
	}
	stored, err := p.store(ctx, plans, ledger.Change{BaselineKeys: []ledger.BaselineKey{{Key: key}}}, true, time.Now())
	if histories, _ := p.ledger.Histories(); err == nil && histories[plans[0].Machine].Failure != "" {
		p.out.Say("to end the quarantine, then run `playpen-reimage reset %s`", plans[0].Machine)
	}
	return stored, err
}
