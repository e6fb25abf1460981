package console

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// WhileRead returns a context that also ends when f is a pipe and its reader has gone.
// A program that prints only at its end would not otherwise notice.
func WhileRead(ctx context.Context, f *os.File) context.Context {
	if info, err := f.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return ctx
	}
	ctx, cancel := context.WithCancel(ctx)
	watched := []unix.PollFd{{Fd: int32(f.Fd())}} // Poll reports errors and hang-ups even with no events set.
	go func() {
		_, err := unix.Poll(watched, -1)
		for errors.Is(err, unix.EINTR) {
			_, err = unix.Poll(watched, -1)
		}
		if err == nil && watched[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
			cancel()
		}
	}()
	return ctx
}
