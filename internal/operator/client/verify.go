package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
)

// A Proof is a run's receipt that has been checked against all that it names.
type Proof struct {
	Receipt job.Receipt
	Results job.Results
	// HasVariables says that the signed job holds values of --env, which may be secrets.
	HasVariables bool
	// receipt and statement are the two signed bundles.
	receipt, statement []byte
}

// Verify checks the receipt's signature, that it is the one of this run and of the
// job that was signed, and every stored byte of the logs and outputs.
func (c *Client) Verify(ctx context.Context, run job.Run) (p Proof, err error) {
	signingKeys, err := c.Home.Keys().SigningKeys()
	if err != nil {
		return p, err
	}
	receiptKey, err := c.Home.Keys().PublicKey(home.ReceiptKey)
	if err != nil {
		return p, err
	}
	switch {
	case !run.State.Final():
		return p, fmt.Errorf("it is still %s and has no receipt yet; wait with `playpen logs -f %s`", run.State, run.ID)
	case run.Machine == "":
		return p, fmt.Errorf("it was %s before it started, so it has no receipt", run.State)
	}
	if p.receipt, err = c.Bucket.Receipt(ctx, run.ID, signing.MaxBundleSize); err != nil {
		return p, fmt.Errorf("the receipt: %w", err)
	}
	verified, err := signing.Verify[job.Receipt](p.receipt, receiptKey)
	if err != nil {
		return p, fmt.Errorf("the receipt: %w", err)
	}
	p.Receipt = verified.Predicate()
	if !reflect.DeepEqual(p.Receipt, run.Receipt()) {
		return p, errors.New("the receipt is signed, but does not say what the ledger says of this run")
	}
	if p.statement, err = c.checkStatement(run, signingKeys); err != nil {
		return p, fmt.Errorf("the signed job: %w", err)
	}
	if !run.Keyboard {
		j, _ := signing.Verify[job.Job](p.statement, signingKeys...)
		p.HasVariables = len(j.Predicate().Env) > 0
	}
	for stream, ref := range run.Logs {
		if err := c.copyObject(ctx, io.Discard, run.ID, ref); err != nil {
			return p, fmt.Errorf("%s: %w", job.Stream(stream), err)
		}
	}
	if p.Results, err = c.Results(ctx, run); err != nil {
		return p, err
	}
	objects, err := c.Bucket.Objects(run.ID)
	if err != nil {
		return p, err
	}
	last := ""
	err = storage.Split(ctx, objects, p.Results.Pieces, len(p.Results.Outputs), func(i int, from storage.Source) error {
		last = p.Results.Outputs[i].Path
		return storage.Copy(ctx, io.Discard, from, p.Results.Outputs[i].Ref)
	})
	if err != nil {
		return p, fmt.Errorf("output %s: %w", last, err)
	}
	return p, nil
}

func (c *Client) checkStatement(run job.Run, keys []signing.PublicKey) ([]byte, error) {
	l, err := c.Ledger()
	if err != nil {
		return nil, err
	}
	bundle, err := l.Runs.Bundle(run.ID)
	if err != nil {
		return nil, err
	}
	verify := pinOf[job.Job]
	if run.Keyboard {
		verify = pinOf[job.Script]
	}
	pin, err := verify(bundle, keys)
	if err == nil && pin != run.Statement {
		err = errors.New("it is not the statement that the receipt names")
	}
	return bundle, err
}

func pinOf[T signing.Predicate](bundle []byte, keys []signing.PublicKey) (storage.Digest, error) {
	v, err := signing.Verify[T](bundle, keys...)
	return v.Pin(), err
}

// Export writes the receipt, its subjects and the signed job to dir, for other people to check. It replaces no
// file. A job that has variables is written only withVariables, because it cannot be checked without their values.
func (c *Client) Export(ctx context.Context, p Proof, dir string, withVariables bool) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	bundles := map[string][]byte{"receipt.json": p.receipt}
	if withVariables || !p.HasVariables {
		bundles["job.json"] = p.statement
	}
	for name, bundle := range bundles {
		if err := storage.CreateFile(filepath.Join(dir, name), bundle, 0o666); err != nil {
			return err
		}
	}
	for name, ref := range map[string]storage.Ref{"stdout": p.Receipt.Stdout, "stderr": p.Receipt.Stderr, "results.json": p.Receipt.Results} {
		if ref == (storage.Ref{}) {
			continue
		}
		draft, err := storage.NewDraft(filepath.Join(dir, name), 0o666, func(w io.Writer) error { return c.copyObject(ctx, w, p.Receipt.Run, ref) })
		if err == nil {
			err = draft.Publish()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
