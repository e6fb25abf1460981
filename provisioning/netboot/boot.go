package netboot

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"playpen/internal/protocol/wire"
	"playpen/provisioning/driver"
)

// A step is what a reset is waiting for.
type step int

const (
	awaitingRequest step = iota
	awaitingDownload
	downloading
	awaitingReport
	restoring
)

// maxBoots is how often one reset hands out the rescue system. A machine that needs more is crashing in it.
const maxBoots = 5

// A boot is one machine's way from its firmware to its rescue system. It is safe for concurrent use.
type boot struct {
	mac string
	// token is the folder of its files, which only the answers to its own requests name.
	token  string
	files  *bootFile
	invite func() (string, error)
	laptop driver.Laptop

	mu    sync.Mutex
	state bootState
}

type bootState struct {
	step step
	// since is when the machine last made progress.
	since   time.Time
	boots   int
	failure error
}

func (b *boot) now() bootState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.state
}

func (b *boot) update(change func(*bootState)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.state)
}

func (b *boot) enter(next step) {
	b.update(func(s *bootState) { s.step, s.since = next, time.Now() })
}

func (b *boot) fail(err error) { b.update(func(s *bootState) { s.failure = err }) }

// heardRequest notes that the firmware has asked to boot. Asking again and again is no progress.
func (b *boot) heardRequest(from request) {
	if from.Unsupported {
		b.fail(errors.New("no download: its firmware is neither a BIOS nor 64-bit UEFI; " +
			"switch it to legacy boot, or use the manual driver"))
	} else if at := b.now().step; at != awaitingDownload && at != downloading {
		b.laptop.Touch()
		b.enter(awaitingDownload)
		b.laptop.Advance("its firmware has asked to boot", 0, 0)
	}
}

// serve answers iPXE's request for a file.
func (b *boot) serve(w http.ResponseWriter, r *http.Request, file string) {
	var err error
	switch file {
	case scriptName:
		err = b.serveScript(w)
	case kernelPart, initrdPart:
		err = b.servePart(w, file)
	default:
		http.NotFound(w, r)
	}
	if err != nil {
		b.fail(err)
		http.Error(w, "the reset has failed", http.StatusServiceUnavailable)
	}
}

// serveScript begins a boot, with an invitation of its own.
func (b *boot) serveScript(w io.Writer) error {
	b.update(func(s *bootState) { s.boots++ })
	if b.now().boots > maxBoots {
		return fmt.Errorf("no report: it began to load the rescue system %d times, and never finished a restore; "+
			"see that it has 1 GiB of memory, a sound cable and steady power", maxBoots)
	}
	invitation, err := b.invite()
	if err != nil {
		return err
	}
	b.enter(downloading)
	// Under UEFI the kernel loads its initrd itself, by that name.
	fmt.Fprintf(w, "#!ipxe\nkernel %s initrd=%s %s %s=%s\ninitrd %[2]s\nboot\n",
		kernelPart, initrdPart, b.files.parameters, wire.InvitationParameter, invitation)
	return nil
}

func (b *boot) servePart(w http.ResponseWriter, name string) error {
	part, err := b.files.Open(name)
	if err != nil {
		return damaged(err)
	}
	defer part.Close()
	info, err := part.Stat()
	if err != nil {
		return damaged(err)
	}
	w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	chunk := make([]byte, 1<<20)
	for sent := int64(0); sent < info.Size(); {
		n, err := io.ReadFull(part, chunk) // The last read checks the part's checksum.
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) || n == 0 {
			return damaged(err)
		}
		if _, err := w.Write(chunk[:n]); err != nil {
			break
		}
		sent += int64(n)
		if name == initrdPart {
			b.noteSent(sent, info.Size())
		}
	}
	return nil
}

func (b *boot) noteSent(sent, size int64) {
	switch {
	case b.now().step != downloading:
	case sent < size:
		b.enter(downloading)
		b.laptop.Advance("sending the rescue system", sent, size)
	default:
		b.enter(awaitingReport)
		b.laptop.Advance("starting the rescue system", 0, 0)
	}
}

func damaged(err error) error {
	return fmt.Errorf("its boot files are damaged (%w); remove them from the host's folder netboot, "+
		"and run `playpen-reimage setup` again", err)
}
