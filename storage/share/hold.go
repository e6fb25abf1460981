package share

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"playpen/storage"
)

// Hold keeps all content in the share until release is called or the process dies.
// Take it before adding a blob or finding one present, and keep it until a name or a
// run refers to that blob. Holds may overlap and nest. It waits only for a Seize.
func (s Share) Hold(ctx context.Context) (release func(), _ error) {
	return lock(ctx, string(s), syscall.LOCK_SH, nil)
}

// Seize waits until nobody holds the share, and then keeps every Hold waiting until
// release is called. While it waits it holds up no one. It calls waiting, which may be
// nil, once that has taken a while.
func (s Share) Seize(ctx context.Context, waiting func()) (release func(), _ error) {
	return lock(ctx, string(s), syscall.LOCK_EX, waiting)
}

// Lock keeps every other Lock of that kind waiting until release is called. Take it to publish a
// version that is made from the current one. It calls waiting as Seize does.
func (s Share) Lock(ctx context.Context, kind Kind, waiting func()) (release func(), _ error) {
	return lock(ctx, s.dir(kind, ""), syscall.LOCK_EX, waiting)
}

func lock(ctx context.Context, dir string, how int, waiting func()) (func(), error) {
	f, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if err = storage.MakeDir(dir); err == nil {
			f, err = os.Open(dir)
		}
	}
	if err != nil {
		return nil, err
	}
	// It polls, because a blocked flock cannot be interrupted.
	for since := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		switch err := syscall.Flock(int(f.Fd()), how|syscall.LOCK_NB); {
		case err == nil:
			return func() { f.Close() }, nil
		case !errors.Is(err, syscall.EWOULDBLOCK):
			f.Close()
			return nil, &fs.PathError{Op: "lock", Path: dir, Err: err}
		case ctx.Err() != nil:
			f.Close()
			return nil, context.Cause(ctx)
		case waiting != nil && time.Since(since) > time.Second:
			waiting()
			waiting = nil
		}
	}
}
