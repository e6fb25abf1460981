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
	"playpen/storage/bucket"
)

// A Proof is a run's receipt that has been checked against all that it names.
type Proof struct {
	Receipt job.Receipt
	Results job.Results
	// HasVariables says that the signed job holds values of --env, which may be secrets.
	HasVariables bool
	// LeftOut says that the logs and outputs were not checked, since the host came from a backup without them.
	LeftOut bool

	client *Client
	// receipt and statement are the two signed bundles.
	receipt, statement []byte
}

// Verify checks the receipt's signature, that it is the one of this run and of the
// job that was signed, and every stored byte of the logs and outputs.
func Verify(ctx context.Context, c *Client, run job.Run) (p Proof, err error) {
	p.client = c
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
	var signed job.Job
	if signed, p.statement, err = signedJob(c, run); err != nil {
		return p, fmt.Errorf("the signed job: %w", err)
	}
	p.HasVariables = !run.Keyboard && len(signed.Env) > 0
	err = p.checkContent(ctx, run)
	if p.LeftOut = errors.Is(err, bucket.ErrLeftOut); p.LeftOut {
		return p, nil
	}
	return p, err
}

// checkContent reads the logs and the outputs of a run, and fills in the Results.
func (p *Proof) checkContent(ctx context.Context, run job.Run) (err error) {
	c := p.client
	for stream, ref := range run.Logs {
		if err := c.copyObject(ctx, io.Discard, run.ID, ref); err != nil {
			return fmt.Errorf("%s: %w", job.Stream(stream), err)
		}
	}
	if p.Results, err = c.Results(ctx, run); err != nil {
		return err
	}
	objects, err := c.Bucket.Objects(run.ID)
	if err != nil {
		return err
	}
	last := ""
	pieces := storage.Checked(objects)
	err = storage.Split(ctx, pieces, p.Results.Pieces, len(p.Results.Outputs), func(i int, from storage.Source) error {
		last = p.Results.Outputs[i].Path
		return storage.Copy(ctx, io.Discard, from, p.Results.Outputs[i].Ref)
	})
	if err != nil {
		return fmt.Errorf("output %s: %w", last, err)
	}
	return nil
}

// signedJob returns what was signed for a run, verified, and its bundle. For a run that was started at a machine's
// keyboard, that is a published script.
func signedJob(c *Client, run job.Run) (j job.Job, bundle []byte, _ error) {
	keys, err := c.Home.Keys().SigningKeys()
	if err != nil {
		return j, nil, err
	}
	l, err := c.Ledger()
	if err != nil {
		return j, nil, err
	}
	if bundle, err = l.Runs.Bundle(run.ID); err != nil {
		return j, nil, err
	}
	if run.Keyboard {
		script, err := verifyPinned[job.Script](bundle, keys, run.Statement)
		return job.Job{Script: run.Script, Program: script.Program}, bundle, err
	}
	j, err = verifyPinned[job.Job](bundle, keys, run.Statement)
	return j, bundle, err
}

func verifyPinned[T signing.Predicate](bundle []byte, keys []signing.PublicKey, pin storage.Digest) (T, error) {
	v, err := signing.Verify[T](bundle, keys...)
	if err == nil && v.Pin() != pin {
		err = errors.New("it is not the statement that the receipt names")
	}
	return v.Predicate(), err
}

// Export writes the receipt, its subjects and the signed job to dir, for other people to check. It replaces no
// file. A job that has variables is written only withVariables, because it cannot be checked without their values.
func (p Proof) Export(ctx context.Context, dir string, withVariables bool) error {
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
	r := p.Receipt
	for name, ref := range map[string]storage.Ref{"stdout": r.Stdout, "stderr": r.Stderr, "results.json": r.Results} {
		if ref == (storage.Ref{}) || p.LeftOut {
			continue
		}
		write := func(w io.Writer) error { return p.client.copyObject(ctx, w, r.Run, ref) }
		draft, err := storage.NewDraft(filepath.Join(dir, name), 0o666, write)
		if err == nil {
			err = draft.Publish()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
