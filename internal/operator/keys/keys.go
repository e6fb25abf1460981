// Package keys lists the host's keys, and replaces the signing key.
package keys

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/operator/gc"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

// A Key describes one of the host's keys.
type Key struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint"`
	Encrypted   bool   `json:"encrypted"`
	PublicKey   string `json:"public_key"`
}

// List returns the signing key, the receipt key, and then the retired signing keys.
func List(h home.Host) (keys []Key, _ error) {
	for _, name := range []home.KeyName{home.SigningKey, home.ReceiptKey} {
		key, err := h.Keys().PublicKey(name)
		if err != nil {
			return nil, err
		}
		keys = append(keys, Key{string(name), key.Fingerprint(), h.Keys().IsEncrypted(name), h.Keys().PublicKeyFile(name)})
	}
	signers, err := h.Keys().SigningKeys()
	if err != nil {
		return nil, err
	}
	for _, key := range signers[1:] {
		keys = append(keys, Key{"retired", key.Fingerprint(), false, h.Keys().RetiredKeyFile(key)})
	}
	return keys, nil
}

var errServing = errors.New("playpen-serve is running; stop it first, and start it again afterwards; " +
	"running jobs go on meanwhile")

// Rotate replaces the signing key by the one in file, or by a new one if file is empty.
// If the old key is lost, it cannot name the new one, and every machine must join again.
func Rotate(ctx context.Context, c *client.Client, out console.Printer, file string, lost bool) error {
	if _, err := c.Home.Config(); err != nil {
		return err
	}
	if status, err := c.Socket.Status(ctx); err == nil && !status.OnDemand {
		return errServing // Say this before waiting for a lock or asking for a password.
	}
	lock, err := gc.Lock(ctx, c, out)
	if err != nil {
		return err
	}
	defer lock.Close()
	rotation, err := c.Home.Keys().PlanRotation(file, lost)
	if err != nil {
		return err
	}
	release, err := gc.SeizeShare(ctx, c, out)
	if err != nil {
		return err
	}
	defer release()
	// This lock comes last, because whoever holds one of the others may need it to write the ledger.
	host, err := lockHost(ctx, c)
	if err != nil {
		return err
	}
	defer host.Close()
	hadPassword := c.Home.Keys().IsEncrypted(home.SigningKey)
	r, err := carryOut(context.WithoutCancel(ctx), c, rotation)
	if err != nil {
		return err
	}
	for _, skipped := range r.Skipped {
		out.Say("%s was not signed, as it does not verify: %s", skipped.Path, skipped.Reason)
	}
	if hadPassword && !c.Home.Keys().IsEncrypted(home.SigningKey) {
		out.Say("unlike the old key, the new one has no password; to have one, rotate again with `--key cosign.key`")
	}
	next := "start `playpen-serve` again; machines take up the new key as they connect"
	if lost {
		next = "no machine trusts it yet; run `playpen invite --replace NAME` for each that you can log in to, " +
			"make each image and stick anew, and reset the others"
	}
	defer out.Note(next)
	signed := text.Count(len(r.Signed), "earlier statement")
	return out.Report(r, "the signing key is now %.12s, and has signed %s", r.Fingerprint, signed)
}

// lockHost keeps playpen-serve from running, since it reads the public key only as it
// starts. A server that --local started is asked to stop.
func lockHost(ctx context.Context, c *client.Client) (io.Closer, error) {
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(20 * time.Millisecond) {
		if lock, err := storage.TryLock(string(c.Home)); !errors.Is(err, storage.ErrLocked) {
			return lock, err
		}
		status, err := c.Socket.Status(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case status.OnDemand && len(status.LiveLocally) > 0:
			return nil, fmt.Errorf("the server that --local started must stop first, and keeps live workspaces (%s); "+
				"stop them with `playpen stop NAME`, and try again", strings.Join(status.LiveLocally, ", "))
		case status.OnDemand:
			_ = c.Socket.StepAside(ctx)
			time.Sleep(200 * time.Millisecond)
		case err == nil:
			return nil, errServing
		}
	}
	return nil, errors.New("a local run is still under way; let it end, and try again")
}
