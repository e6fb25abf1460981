package ledger

import (
	"errors"
	"fmt"
	"strings"

	"playpen/internal/protocol/job"
	"playpen/storage/share"
)

// CheckFree says why a new machine, pool or reader cannot have that name.
func (l *Ledger) CheckFree(name string) error {
	if err := share.CheckName(name); err != nil {
		return err
	}
	if strings.EqualFold(name, job.LocalMachine) {
		return fmt.Errorf("the name %s is kept for `playpen run --local`; choose another", job.LocalMachine)
	}
	const taken = "%s %s; choose another name, or run `playpen revoke %s` first"
	if plans, _ := l.PlansFor(name); len(plans) > 0 && plans[0].Pool != "" {
		return fmt.Errorf(taken, name, "is a local VM", plans[0].Pool)
	}
	other, err := l.Member(name)
	if errors.Is(err, ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf(taken, other.Name, "has joined already", other.Name)
}

// MachineName returns name as the ledger spells it, if a machine has or may have it.
func (l *Ledger) MachineName(name string) (string, error) {
	member, err := l.Member(name)
	switch {
	case errors.Is(err, ErrNotFound):
		return name, l.CheckFree(name)
	case err == nil && member.Reader:
		err = fmt.Errorf("%s is a reader, not a machine; choose another name", member.Name)
	}
	return member.Name, err
}
