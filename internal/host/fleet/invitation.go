package fleet

import (
	"errors"
	"time"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
)

// IsOpen reports whether a machine could still join with that token.
func (f Fleet) IsOpen(token string) (bool, error) {
	t, err := wire.ParseToken(token)
	if err == nil {
		_, err = f.Ledger.Invited(digest(t.Secret), time.Now())
	}
	if errors.Is(err, ledger.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Withdraw ends that invitation. A machine that has used it, or a newer one for its name, stays.
func (f Fleet) Withdraw(token string) error {
	t, err := wire.ParseToken(token)
	if err != nil {
		return err
	}
	return f.Ledger.Uninvite(digest(t.Secret))
}
