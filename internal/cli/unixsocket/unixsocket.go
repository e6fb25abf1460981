// Package unixsocket opens Unix sockets, even at a path that is too long for a socket address.
package unixsocket

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
)

const maxAddress = 100

// Dial connects to the socket at path.
func Dial(path string) (net.Conn, error) { return open(path, net.Dial) }

// Listen replaces any socket at path by one that only its owner can open. The caller must hold the lock of its folder.
func Listen(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := open(path, net.Listen)
	if err != nil {
		return nil, err
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false) // By then the path may be the next server's.
	if err := os.Chmod(path, 0o600); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// open calls use with a name for path that fits in a socket address.
func open[T any](path string, use func(network, address string) (T, error)) (none T, _ error) {
	if len(path) <= maxAddress {
		return use("unix", path)
	}
	if runtime.GOOS != "linux" {
		return none, fmt.Errorf("the path %s is too long for a socket; set $PLAYPEN_HOME to a shorter one", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	return use("unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
