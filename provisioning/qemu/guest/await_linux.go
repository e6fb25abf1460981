package guest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Await says that this guest is ready once it has an address, and waits for the last Handover. It calls prepare for
// each wheel set that comes first. When it returns, the random generator is reseeded and the clock is set.
func Await(ctx context.Context, prepare func(set WheelSet, content io.Reader)) (h Handover, _ error) {
	for !hasAddress() && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
	}
	port, err := os.OpenFile("/dev/virtio-ports/"+Port, os.O_RDWR, 0)
	if err != nil {
		return h, err
	}
	defer port.Close()
	from := bufio.NewReaderSize(port, maxLine)
	for {
		unix.Sync()
		if _, err := io.WriteString(port, Ready); err != nil {
			return h, err
		}
		if h, err = receive(ctx, from); err != nil {
			return h, err
		}
		if h.Wheels == nil {
			break
		}
		content := io.LimitReader(from, h.Wheels.Size())
		prepare(*h.Wheels, content)
		if _, err := io.Copy(io.Discard, content); err != nil {
			return h, err
		}
	}
	if err := reseed(h.Seed); err != nil {
		return h, fmt.Errorf("cannot reseed the random generator: %w", err)
	}
	return h, unix.Settimeofday(new(unix.NsecToTimeval(time.UnixMilli(h.UnixMilli).UnixNano())))
}

const maxLine = 1 << 20

func receive(ctx context.Context, from *bufio.Reader) (h Handover, _ error) {
	var line []byte
	for {
		part, err := from.ReadSlice('\n')
		line = append(line, part...)
		if err == nil {
			break
		}
		if !errors.Is(err, io.EOF) || ctx.Err() != nil || len(line) > maxLine {
			return h, err
		}
		time.Sleep(10 * time.Millisecond) // The port reads as ended while no host is attached.
	}
	if err := json.Unmarshal(line, &h); err != nil || h.Version != Version || h.Wheels == nil && len(h.Seed) < 32 {
		return h, fmt.Errorf("the host's handover is not of version %d; build the image again", Version)
	}
	return h, nil
}

func hasAddress() bool {
	addresses, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(addresses, func(a net.Addr) bool {
		ip, ok := a.(*net.IPNet)
		return ok && ip.IP.To4() != nil && ip.IP.IsGlobalUnicast()
	})
}

// reseed mixes seed in, and has it take effect now and not within the next minute.
func reseed(seed []byte) error {
	random, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer random.Close()
	if _, err := random.Write(seed); err != nil {
		return err
	}
	return unix.IoctlSetInt(int(random.Fd()), unix.RNDRESEEDCRNG, 0)
}
