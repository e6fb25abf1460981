// Package bucket is where results go: a folder of objects with a small S3 server that
// takes presigned PUTs into it and answers nothing else, or a bucket of any S3 service.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"playpen/storage"
	"playpen/storage/share"
)

// The files in a run's folder that are not objects.
const (
	ReceiptName = "receipt.json"
	// LeftOutName is an empty file, which says that the run came from a backup without its objects.
	LeftOutName = "left-out"
)

// ErrLeftOut is the error for an object of such a run.
var ErrLeftOut = errors.New("the logs and outputs of this run were left out of the backup that this host came from")

// isLeftOut reports whether a run has the file LeftOutName.
func (d Dir) isLeftOut(id string) bool {
	blobs, err := d.run(id)
	if err == nil {
		_, err = os.Stat(filepath.Join(string(blobs), LeftOutName))
	}
	return err == nil
}

// A Dir is the folder of the embedded bucket. It holds runs/ID/SHA256 for each
// object of a run, and runs/ID/receipt.json, which leads to them all.
type Dir string

// An Object is content that the host itself stores.
type Object struct {
	storage.Ref
	From storage.Source
}

// folderOf returns what the keys of a run's objects start with.
func folderOf(id string) (string, error) {
	if share.CheckName(id) != nil {
		return "", fmt.Errorf("%.40q cannot be part of an object's key", id)
	}
	return "runs/" + id + "/", nil
}

func (d Dir) run(id string) (storage.Blobs, error) {
	folder, err := folderOf(id)
	if err != nil {
		return "", err
	}
	return storage.Blobs(filepath.Join(string(d), folder)), nil
}

// Objects returns the objects of a run.
func (d Dir) Objects(id string) (storage.Source, error) { return d.run(id) }

// Receipt returns a run's receipt, unchecked, reading at most limit bytes.
func (d Dir) Receipt(_ context.Context, id string, limit int64) ([]byte, error) {
	blobs, err := d.run(id)
	if err != nil {
		return nil, err
	}
	return storage.ReadFile(filepath.Join(string(blobs), ReceiptName), limit)
}

// Seal durably stores objects and the receipt, in place of any earlier one.
func (d Dir) Seal(ctx context.Context, id string, objects []Object, receipt []byte) error {
	blobs, err := d.run(id)
	if err != nil {
		return err
	}
	batch, err := blobs.Begin()
	if err != nil {
		return err
	}
	defer batch.Discard()
	for _, o := range objects {
		if err := batch.Add(ctx, o.From, o.Ref); err != nil {
			return err
		}
	}
	draft, err := storage.NewDraftFrom(filepath.Join(string(blobs), ReceiptName), 0o600, bytes.NewReader(receipt))
	if err != nil {
		return err
	}
	draft.Replace = true
	return batch.Commit(draft)
}
