package wheels

import (
	"context"
	"io/fs"
	"path/filepath"
	"sync"
	"time"

	"playpen/internal/protocol/meter"
)

// meterDownloads reports how much pip has put in its temporary folder, since pip itself
// tells only a terminal. Call stop when pip has ended.
func meterDownloads(ctx context.Context, dir string) (stop func()) {
	m := meter.Start(ctx, "fetching wheels", 0)
	if m == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		defer m.End()
		for most := int64(0); ; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(250 * time.Millisecond):
			}
			more := max(sizeOfWheels(dir)-most, 0)
			most += more
			m.Add(more)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func sizeOfWheels(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(path) == ".whl" {
			if info, err := e.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
