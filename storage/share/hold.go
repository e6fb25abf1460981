package share

import (
	"context"

	"playpen/storage"
)

// Hold keeps all content in the share until release is called or the process dies.
// Take it before adding a blob or finding one present, and keep it until a name or a
// run refers to that blob. Holds may overlap and nest. It waits only for a Seize.
func (s Share) Hold(ctx context.Context) (release func(), _ error) {
	return lock(ctx, string(s), true, nil)
}

// Seize waits until nobody holds the share, and then keeps every Hold waiting until
// release is called. While it waits it holds up no one. It calls waiting, which may be
// nil, once that has taken a while.
func (s Share) Seize(ctx context.Context, waiting func()) (release func(), _ error) {
	return lock(ctx, string(s), false, waiting)
}

// Lock keeps every other Lock of that kind waiting until release is called. Take it to publish a
// version that is made from the current one. It calls waiting as Seize does.
func (s Share) Lock(ctx context.Context, kind Kind, waiting func()) (release func(), _ error) {
	return lock(ctx, s.dir(kind, ""), false, waiting)
}

func lock(ctx context.Context, dir string, shared bool, waiting func()) (release func(), _ error) {
	if err := storage.MakeDir(dir); err != nil {
		return nil, err
	}
	held, err := storage.Lock(ctx, dir, shared, waiting)
	return func() { held.Close() }, err
}
