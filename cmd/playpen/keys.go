package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/operator/client"
	"playpen/internal/protocol/text"
	"playpen/storage"
)

func keysCommand() *cli.Command {
	return &cli.Command{
		Name:        "keys",
		Usage:       "list the signing keys, or replace the current one",
		Description: "  playpen keys\n  playpen keys rotate --key cosign.key",
		Flags:       []cli.Flag{console.JSONFlag()},
		Action:      withHost(0, 0, listKeys),
		Subcommands: []*cli.Command{{
			Name:  "rotate",
			Usage: "replace the signing key, and sign all that is published with the new one",
			Description: "Stop playpen-serve first. The old key names the new one, so machines follow by themselves.\n" +
				"A key's password is asked for, or read from $" + home.PasswordVariable + ", and for the new key\n" +
				"from $" + home.NewPasswordVariable + " first.\n\n  playpen keys rotate --key cosign.key",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "key", Usage: "use the private key in `FILE`, which may have a password", DefaultText: "a new one"},
				&cli.BoolFlag{Name: "lost", Usage: "the old key or its password is lost; every machine must then join again"},
				console.JSONFlag(),
			},
			Action: withHost(0, 0, rotateKey),
		}},
	}
}

type keyRow struct {
	Name        string `json:"name"`
	Fingerprint string `json:"fingerprint"`
	Encrypted   bool   `json:"encrypted"`
	PublicKey   string `json:"public_key"`
}

func listKeys(c *cli.Context, o operator, _ []string) error {
	var rows []keyRow
	for _, name := range []home.KeyName{home.SigningKey, home.ReceiptKey} {
		key, err := o.home.PublicKey(name)
		if err != nil {
			return err
		}
		rows = append(rows, keyRow{string(name), key.Fingerprint(), o.home.IsEncrypted(name), o.home.PublicKeyFile(name)})
	}
	keys, err := o.home.SigningKeys()
	if err != nil {
		return err
	}
	for _, key := range keys[1:] {
		rows = append(rows, keyRow{"retired", key.Fingerprint(), false, o.home.RetiredKeyFile(key)})
	}
	return console.List(c, rows, "", "KEY\tFINGERPRINT\tPASSWORD\tPUBLIC HALF", func(r keyRow) []string {
		return []string{r.Name, r.Fingerprint[:12], map[bool]string{true: "yes", false: "no"}[r.Encrypted], r.PublicKey}
	})
}

func rotateKey(c *cli.Context, o operator, _ []string) error {
	if c.IsSet("key") && c.String("key") == "" {
		return console.Usage(c, "--key needs a file")
	}
	if _, err := o.home.Config(); err != nil {
		return err
	}
	unlock, err := o.keepHostDown(c.Context)
	if err != nil {
		return err
	}
	defer unlock()
	endTurn, err := o.takeTurn(c)
	if err != nil {
		return err
	}
	defer endTurn()
	r, err := o.home.PlanRotation(c.String("key"), c.Bool("lost"))
	if err != nil {
		return err
	}
	release, err := o.Share.Seize(c.Context, func() { sayWaiting(c) })
	if err != nil {
		return err
	}
	defer release()
	// What would stop it halfway is found while the old key still works.
	_, err = o.Share.Versions()
	if _, ledgerErr := o.Ledger(); err != nil || ledgerErr != nil {
		return errors.Join(err, ledgerErr)
	}
	hadPassword := o.home.IsEncrypted(home.SigningKey)
	resigned, err := o.carryOut(context.WithoutCancel(c.Context), r)
	if err != nil {
		return fmt.Errorf("%w; mend that, and run this again to finish the rotation", err)
	}
	for _, skipped := range resigned.Skipped {
		console.Say(c, "%s was not signed, as it does not verify: %s", skipped.Path, skipped.Reason)
	}
	if hadPassword && !o.home.IsEncrypted(home.SigningKey) {
		console.Say(c, "unlike the old key, the new one has no password; to have one, rotate again with `--key cosign.key`")
	}
	if c.Bool("lost") {
		defer console.Say(c, "no machine trusts it yet; revoke and invite each again, and make its images and rescue sticks anew")
	} else {
		defer console.Say(c, "start `playpen-serve` again; machines take up the new key as they connect")
	}
	fingerprint := r.New.Public().Fingerprint()
	return console.Report(c, struct {
		Fingerprint string `json:"fingerprint"`
		client.Resigned
	}{fingerprint, resigned}, "the signing key is now %.12s, and has signed %s", fingerprint, text.Count(len(resigned.Signed), "earlier statement"))
}

// carryOut may be cut short at any point, and repeated.
func (o operator) carryOut(ctx context.Context, r home.Rotation) (resigned client.Resigned, err error) {
	if err := r.Begin(); err != nil {
		return resigned, err
	}
	if resigned, err = o.Resign(ctx, r.Old, r.New); err != nil {
		return resigned, err
	}
	if r.OldSigner != nil {
		if err := o.Endorse(ctx, r.OldSigner, r.New.Public()); err != nil {
			return resigned, err
		}
	}
	return resigned, r.Finish()
}

// keepHostDown takes the lock of playpen-serve, which reads the public key only as it starts.
func (o operator) keepHostDown(ctx context.Context) (unlock func(), _ error) {
	for deadline := time.Now().Add(time.Minute); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		lock, err := storage.TryLock(string(o.home))
		if err == nil {
			return func() { lock.Close() }, nil
		} else if !errors.Is(err, storage.ErrLocked) {
			return nil, err
		}
		switch status, err := o.Socket.Status(ctx); {
		case err == nil && !status.OnDemand:
			return nil, errors.New("playpen-serve is running; stop it first, and start it again afterwards; running jobs go on meanwhile")
		case time.Now().After(deadline):
			return nil, errors.New("a local run or another rotation is still under way; let it end, and try again")
		case err == nil:
			_ = o.Socket.StepAside(ctx)
			time.Sleep(200 * time.Millisecond)
		}
	}
	return nil, ctx.Err()
}
