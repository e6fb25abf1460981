package rescue

import (
	"bytes"
	"context"
	"crypto/md5"
	"sync"
	"time"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
	"playpen/provisioning"
	"playpen/storage"
)

// Send captures source into the host's bucket, if an operator there is waiting for
// it. The operator's command then checks and signs it. Send closes link.
func Send(ctx context.Context, link *uplink.Link, source string, o provisioning.CaptureOptions) error {
	control, err := link.Control(wire.Hello{}, func(*uplink.Control, wire.Message) {})
	if err != nil {
		return err
	}
	defer control.Close()
	begin := wire.New(wire.OpCapture, "", wire.Capture{Version: wire.CaptureVersion})
	if err := control.Call(ctx, begin, nil); err != nil {
		return err
	}
	index, err := provisioning.Capture(ctx, &uploader{control: control}, source, o)
	if err != nil {
		_ = control.Call(ctx, wire.New(wire.OpCaptured, "", wire.Captured{Error: err.Error()}), nil)
		return err
	}
	return control.Call(ctx, wire.New(wire.OpCaptured, "", wire.Captured{Index: index.Image("").Index}), nil)
}

// An uploader is a provisioning.Sink that sends each distinct chunk once.
type uploader struct {
	control *uplink.Control
	taken   sync.Map
}

func (u *uploader) AddBytes(ctx context.Context, data []byte) (storage.Ref, error) {
	ref := storage.RefOf(data)
	// Should the first upload fail, the whole capture does.
	if _, again := u.taken.LoadOrStore(ref, true); again {
		return ref, nil
	}
	sum := md5.Sum(data)
	var grant wire.Grant
	if err := u.control.Call(ctx, wire.New(wire.OpChunk, "", wire.Piece{Ref: ref, MD5: sum[:]}), &grant); err != nil {
		return ref, err
	}
	data = bytes.Clone(data) // A failed request may still be reading it.
	for pause := 250 * time.Millisecond; ; pause *= 2 {
		err := u.control.Put(ctx, grant, ref.Size, bytes.NewReader(data))
		if err == nil || pause > 4*time.Second {
			return ref, err
		}
		select {
		case <-time.After(pause):
		case <-u.control.Done():
			return ref, err
		case <-ctx.Done():
			return ref, err
		}
	}
}
