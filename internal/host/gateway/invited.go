package gateway

import (
	"bytes"
	"sync"

	"playpen/internal/host/ledger"
	"playpen/storage"
	"playpen/storage/share"
)

// invitedRescuers holds the invitations of rescue systems that are booted over the network. Anyone on the LAN may get
// such an invitation, so it is good for one key and one image, and is never stored: it ends with its reset.
type invitedRescuers struct {
	mu        sync.Mutex
	byMachine map[string]*rescueInvitation
}

type rescueInvitation struct {
	secret storage.Digest
	image  share.Name
	// key is nil until the invitation has been used.
	key []byte
}

// InviteRescuer lets one rescue system of machine join with the secret that has that digest, and read one pinned image.
// The machine's earlier invitation ends, and so does the key that has used it.
func (g *Gateway) InviteRescuer(machine string, secret storage.Digest, image share.Name) {
	g.invited.mu.Lock()
	g.invited.byMachine[machine] = &rescueInvitation{secret: secret, image: image}
	g.invited.mu.Unlock()
	g.Prune()
}

// DismissRescuer ends what InviteRescuer has allowed.
func (g *Gateway) DismissRescuer(machine string) {
	g.invited.mu.Lock()
	delete(g.invited.byMachine, machine)
	g.invited.mu.Unlock()
	g.Prune()
}

// byKey returns the rescue system that has joined with key.
func (r *invitedRescuers) byKey(key []byte) (_ caller, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for machine, i := range r.byMachine {
		if i.key != nil && bytes.Equal(i.key, key) {
			return i.caller(machine, key), true
		}
	}
	return caller{}, false
}

// redeem returns the rescue system that an unused invitation is for, and uses that up if key has been proven.
func (r *invitedRescuers) redeem(secret storage.Digest, key []byte, proven bool) (_ caller, found bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for machine, i := range r.byMachine {
		if i.key == nil && i.secret == secret {
			if proven {
				i.key = key
			}
			return i.caller(machine, key), true
		}
	}
	return caller{}, false
}

func (i *rescueInvitation) caller(machine string, key []byte) caller {
	return caller{Member: ledger.Member{Name: machine, Key: key, Rescue: true}, onlyImage: i.image}
}
