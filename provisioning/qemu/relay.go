package qemu

import (
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"playpen/storage"
)

// maxRelays bounds the processes that one guest can make the host keep.
const maxRelays = 24

// Relay joins a guest's connection to address, until either side ends it. QEMU has
// no way to forward many connections but to run a program for each, so the relays of
// one guest share a folder of slots, and one that finds none free gives up.
func Relay(from io.Reader, to io.Writer, address, slots string) error {
	slot, err := takeSlot(slots)
	if err != nil {
		return err
	}
	defer slot.Close()
	conn, err := net.DialTimeout("tcp", address, 10*time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, from)
		conn.Close()
	}()
	_, _ = io.Copy(to, conn)
	return nil
}

func takeSlot(dir string) (io.Closer, error) {
	for i := range maxRelays {
		slot := filepath.Join(dir, strconv.Itoa(i))
		if err := os.MkdirAll(slot, 0o700); err != nil {
			return nil, err
		}
		if lock, err := storage.TryLock(slot); !errors.Is(err, storage.ErrLocked) {
			return lock, err
		}
	}
	return nil, errors.New("the guest has too many connections")
}
