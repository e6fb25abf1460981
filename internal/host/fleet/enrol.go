package fleet

import (
	"crypto/ed25519"
	"time"

	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
)

// MachineName is for playpen-reimage, until it calls the ledger's.
func (f Fleet) MachineName(name string) (string, error) { return f.Ledger.MachineName(name) }

// CheckFree is for playpen-reimage, until it calls the ledger's.
func (f Fleet) CheckFree(name string) error { return f.Ledger.CheckFree(name) }

// Enrol is for playpen-reimage, until it calls the operator's fleet.Enrol.
func (f Fleet) Enrol(name string, key ed25519.PublicKey, rescue bool) error {
	name, err := f.MachineName(name)
	if err != nil {
		return err
	}
	public, err := ssh.NewPublicKey(key)
	if err != nil {
		return err
	}
	return f.Ledger.Save(ledger.Member{Name: name, Key: public.Marshal(), Rescue: rescue, Joined: time.Now()})
}
