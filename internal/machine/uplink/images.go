package uplink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// Images returns the names of the golden images that the host says are for this machine.
func (l *Link) Images(ctx context.Context) ([]string, error) {
	names, err := l.list(ctx, "/images")
	if errors.Is(err, fs.ErrPermission) {
		err = errNotAStick
	}
	return names, err
}

var errNotAStick = errors.New("the runner's key may not read images; boot this machine's rescue stick, which " +
	"`playpen-reimage rescue --for MACHINE FILE` makes on the host")

// Image returns a golden image's verified statement, and the source of its content.
func (l *Link) Image(name share.Name) (v signing.Verified[provisioning.Image], _ storage.Source, _ error) {
	bundle, err := l.readBundle("/images/" + name.String())
	if errors.Is(err, fs.ErrNotExist) {
		return v, nil, fmt.Errorf("the host has no image %s for %s; see `playpen-reimage list`", name, l.id.Name)
	} else if errors.Is(err, fs.ErrPermission) {
		return v, nil, errNotAStick
	} else if err != nil {
		return v, nil, fmt.Errorf("image %s: %w", name.Base, err)
	}
	if v, err = provisioning.VerifyImage(bundle, name, l.id.Signers...); err != nil {
		return v, nil, err
	}
	name.Pin = v.Pin() // The name may move on while we fetch.
	return v, remoteImage{remote{l.files, "/images/" + name.String()}}, nil
}

type remoteImage struct{ remote }

// Probe implements provisioning.Prober.
func (r remoteImage) Probe(_ context.Context, ref storage.Ref) error {
	info, err := r.files.Stat(r.dir + "/sha256/" + ref.Digest.String())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &storage.MissingError{Ref: ref}
	case err == nil && info.Size() != ref.Size:
		return &storage.CorruptError{Want: ref, Got: storage.Ref{Size: info.Size()}}
	}
	return err
}
