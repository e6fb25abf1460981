package fleet

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
)

// MachineName returns name as the ledger spells it, if a machine has or may have it.
func (f Fleet) MachineName(name string) (string, error) {
	member, err := f.Ledger.Member(name)
	switch {
	case errors.Is(err, ledger.ErrNotFound):
		return name, f.CheckFree(name)
	case err == nil && member.Reader:
		err = fmt.Errorf("%s is a reader, not a machine; choose another name", member.Name)
	}
	return member.Name, err
}

// Enrol admits a key that the host made for a machine's image or rescue stick. The
// machine's other keys go on working, and Revoke ends them all.
func (f Fleet) Enrol(name string, key ed25519.PublicKey, rescue bool) error {
	name, err := f.MachineName(name)
	if err != nil {
		return err
	}
	public, err := ssh.NewPublicKey(key)
	if err != nil {
		return err
	}
	return f.Ledger.AddKey(ledger.Member{Name: name, Key: public.Marshal(), Rescue: rescue, Joined: time.Now()})
}
