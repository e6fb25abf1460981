//go:build linux

package upgrade

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newSigner() *signing.Signer { return must(signing.NewSigner(must(signing.GenerateKey()))) }

// A host serves one bundle, whatever it is asked for.
type host struct {
	bundle  []byte
	blobs   storage.Blobs
	trusted signing.PublicKey
}

func (h host) Package(share.Kind, share.Name) ([]byte, storage.Source, error) {
	return h.bundle, h.blobs, nil
}
func (h host) Signers() []signing.PublicKey { return []signing.PublicKey{h.trusted} }

func TestOnlyWhatWasSignedForThisMachineAndIsNoOlderIsStarted(t *testing.T) {
	owner, now := newSigner(), time.Now()
	for want, spoil := range map[string]func(*job.Upgrade, **signing.Signer, string){
		"":                   func(*job.Upgrade, **signing.Signer, string) {},
		"key":                func(_ *job.Upgrade, s **signing.Signer, _ string) { *s = newSigner() },
		"for other machines": func(u *job.Upgrade, _ **signing.Signer, _ string) { u.Machines = []string{"other"} },
		"never goes back":    func(u *job.Upgrade, _ **signing.Signer, _ string) { u.Release = "0.0.10" },
		"signed later":       func(u *job.Upgrade, _ **signing.Signer, _ string) { u.Signed = now.Add(-time.Hour) },
		"sha256": func(_ *job.Upgrade, _ **signing.Signer, blob string) {
			changed := strings.Replace(string(must(os.ReadFile(blob))), "echo ", "echo\t", 1)
			must(0, errors.Join(os.Remove(blob), os.WriteFile(blob, []byte(changed), 0o600)))
		},
	} {
		dir := t.TempDir()
		h, started := host{blobs: storage.Blobs(dir), trusted: owner.Public()}, filepath.Join(dir, "started")
		batch := must(h.blobs.Begin())
		content := must(batch.AddBytes(t.Context(), []byte("#!/bin/sh\necho connected | tee "+started)))
		index := must(tree.New([]tree.Entry{{Path: runtime.GOARCH, Kind: tree.File, Content: content}}))
		files := job.Files{Name: job.UpgradeName, Index: must(batch.AddBytes(t.Context(), must(index.Encode())))}
		store := In(dir)
		must(0, errors.Join(batch.Commit(), storage.MakeDir(string(store)),
			store.save(state{Current: program{Release: "99.0.0", Signed: now}})))

		order, signer := job.Upgrade{Files: files, Release: "99.0.0", Machines: []string{"Box"}, Signed: now}, owner
		spoil(&order, &signer, h.blobs.Path(content.Digest))
		bundle, pin, err := signer.Sign(order)
		h.bundle = must(bundle, err)
		_, err = store.Prepare(t.Context(), h, "box", pin)
		_, notStarted := os.Stat(started)
		if want == "" && (err != nil || notStarted != nil) {
			t.Errorf("a good upgrade gets %v, and %v", err, notStarted)
		} else if want != "" && (err == nil || !strings.Contains(err.Error(), want) || notStarted == nil) {
			t.Errorf("got %v, want %q; started: %t", err, want, notStarted == nil)
		}
	}
}
