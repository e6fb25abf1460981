// Package qemu runs disposable local VMs. A golden image is booted once and its
// memory saved; each VM is a new QEMU process that resumes from there, on an overlay
// that has no name and so goes with the process.
package qemu

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"playpen/provisioning"
	"playpen/provisioning/driver"
	"playpen/provisioning/qemu/guest"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
)

// hostAddress is where a guest finds the forwarded ports.
const hostAddress = "10.0.2.100"

const program = "qemu-system-x86_64"

// Settings describe a pool of VMs.
type Settings struct {
	// Image is NAME or NAME@sha256:HEX.
	Image string `json:"image"`
	// Accel is kvm, tcg, or auto for KVM if a guest boots under it.
	Accel  string `json:"accel"`
	Memory int64  `json:"memory"`
	CPUs   int    `json:"cpus"`
	// OpenNetwork lets guests reach all that this computer can, its loopback included.
	OpenNetwork bool `json:"open_network,omitempty"`
	// SandboxedOnly has guests refuse unconfined jobs.
	SandboxedOnly bool `json:"sandboxed_only,omitempty"`
}

// options say how to start one VM.
type options struct {
	Settings
	// Dir is the pool's own folder, for its disk and saved memory.
	Dir     string
	Golden  signing.Verified[provisioning.Image]
	Content storage.Source
	// Wheels are the sets to prepare in the saved VM. Content has theirs too.
	Wheels []guest.WheelSet
	// Timeout is the pool's, and earlier is from the template that is being replaced.
	Timeout time.Duration
	earlier offers
	// Forward has a command line for each port of hostAddress. It is run for each
	// connection, with that as its stdin and stdout; see Relay.
	Forward map[int]string
	Logf    func(format string, args ...any)
}

// A vm is a running guest that waits to be admitted.
type vm struct {
	// accel is kvm or tcg.
	accel string
	// image is pinned to the version that the guest runs.
	image share.Name
	*process
}

// start returns a VM that is exactly as the image was just after booting. The first
// call for an image takes that boot; ctx bounds only the call, not the VM's life.
func start(ctx context.Context, m driver.Machine, settings Settings, forward map[int]string) (*vm, error) {
	golden, content, err := m.OpenImage(settings.Image)
	if err != nil {
		return nil, err
	}
	o := options{Settings: settings, Dir: m.Dir, Golden: golden, Content: content, Forward: forward, Logf: m.Logf}
	if err := o.check(); err != nil {
		return nil, err
	}
	o.Wheels, o.Timeout = usualWheels(ctx, m.Wheels), m.Timeout
	lock, err := lockDir(ctx, o.Dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	for {
		t, made, err := o.template(ctx)
		if err != nil {
			return nil, err
		}
		p, err := o.resume(ctx, t)
		if err == nil {
			image := share.Name{Base: golden.Predicate().Name, Pin: golden.Pin()}
			return &vm{accel: t.accel, image: image, process: p}, nil
		}
		if made || ctx.Err() != nil {
			return nil, err
		}
		// This happens after an upgrade of the kernel or a change of processor.
		o.Logf("the saved VM no longer resumes (%v); making it anew", err)
		if err := os.RemoveAll(t.dir); err != nil {
			return nil, err
		}
	}
}

func (o options) check() error {
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("%s is not on $PATH; install QEMU (on Debian, qemu-system-x86)", program)
	}
	image := o.Golden.Predicate()
	switch {
	case image.For != "":
		return fmt.Errorf("the image %s is for %s and may hold its key; build one without --for", image.Name, image.For)
	case !slices.Contains([]string{"auto", "kvm", "tcg"}, o.Accel):
		return fmt.Errorf("%q is not an accelerator; give auto, kvm or tcg", o.Accel)
	case o.Memory < 256<<20 || o.CPUs < 1:
		return errors.New("a VM needs at least 256M of memory and one CPU; give it more")
	}
	return nil
}

// lockDir waits its turn, since another process may be booting the same image.
func lockDir(ctx context.Context, dir string) (io.Closer, error) {
	for {
		if err := storage.MakeDir(dir); err != nil {
			return nil, err
		}
		lock, err := storage.Lock(ctx, dir, false, nil)
		if err != nil {
			return nil, err
		}
		// The host may have held the lock to remove the folder of a pool that has no plan yet.
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			return lock, nil
		}
		lock.Close()
	}
}

func (o options) resume(ctx context.Context, t template) (*process, error) {
	memory, err := os.Open(filepath.Join(t.dir, memoryName))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	// The memory goes through a pipe, as newer QEMUs no longer take a file's descriptor.
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	p, err := launch(t.dir, append(o.hardware(t.accel, true), "-incoming", "fd:"+strconv.Itoa(extraFD)), r)
	r.Close()
	if err != nil {
		return nil, err
	}
	err = p.drive(ctx, func() error {
		if _, err := io.Copy(w, memory); err != nil {
			return err
		}
		if err := p.awaitStatus("query-migrate", "completed"); err != nil {
			return err
		}
		if err := p.call("cont", nil, nil); err != nil {
			return err
		}
		return p.awaitStatus("query-status", "running")
	})
	return p, err
}

// admit hands the guest an invitation, fresh randomness and the time.
func (v *vm) admit(invitation string, unconfined bool) error {
	h := guest.Handover{
		Version: guest.Version, Invitation: invitation, Seed: make([]byte, 64),
		UnixMilli: time.Now().UnixMilli(), Unconfined: unconfined,
	}
	rand.Read(h.Seed)
	_ = v.port.SetWriteDeadline(time.Now().Add(time.Minute))
	return json.NewEncoder(v.port).Encode(h)
}
