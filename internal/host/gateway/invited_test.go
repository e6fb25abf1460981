package gateway

import (
	"testing"

	"github.com/pkg/sftp"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage/share"
)

// storeImages publishes images that all belong to the machine one.
func (r *rig) storeImages(names ...string) (pinned []share.Name) {
	t := r.t
	pem, err := signing.GenerateKey()
	check(t, err)
	signer, err := signing.NewSigner(pem)
	check(t, err)
	r.Trusted = signer.Public()
	for _, name := range names {
		bundle, pin, err := signer.Sign(provisioning.Image{Name: name, Size: 512, SectorSize: 512, Index: r.index})
		check(t, err)
		pinned = append(pinned, share.Name{Base: name, Pin: pin})
		check(t, r.Share.Publish(t.Context(), share.Images, pinned[len(pinned)-1], bundle, r.index))
		check(t, r.Ledger.Save(ledger.Ownership{Pin: pin, Machine: "one"}))
	}
	return pinned
}

func TestAnInvitedRescuerJoinsOnceAndReadsOneImage(t *testing.T) {
	r, key := newRig(t), newKey(t)
	images := r.storeImages("clean", "backup")
	clean := images[0].String()
	r.InviteRescuer("one", wire.SecretDigest("secret"), images[0])
	conn, err := r.dial(wire.JoinPrefix+"secret", key)
	check(t, err)
	if _, err := r.dial(wire.JoinPrefix+"secret", newKey(t)); err == nil {
		t.Error("the invitation was used twice")
	}
	if _, err := r.dial(wire.EnrolPrefix+"AAAA", key); err == nil {
		t.Error("its key may enrol")
	}
	files, err := sftp.NewClient(conn)
	check(t, err)
	for path, want := range map[string]bool{
		"/images/" + clean + "/bundle.json": true, "/images/" + images[1].String() + "/bundle.json": false,
		"/images/backup/bundle.json": false, "/images": false, "/scripts/script/bundle.json": false,
	} {
		if _, err := files.Stat(path); (err == nil) != want {
			t.Errorf("%s: %v", path, err)
		}
	}
	if got := greeting(conn); got != "sticks"+clean+" one" {
		t.Errorf("its control channel leads to %q", got)
	}

	r.DismissRescuer("one")
	_ = conn.Wait()
	if _, err := r.dial("one", key); err == nil {
		t.Error("its key has outlasted the reset")
	}
}
