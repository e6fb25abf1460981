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
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"playpen/provisioning"
	"playpen/provisioning/qemu/guest"
	"playpen/signing"
	"playpen/storage"
)

// HostAddress is where a guest finds the forwarded ports.
const HostAddress = "10.0.2.100"

const program = "qemu-system-x86_64"

// Settings describe a pool of VMs.
type Settings struct {
	// Image is NAME or NAME@sha256:HEX. This package leaves looking it up to its caller.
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

// Options say how to start one VM.
type Options struct {
	Settings
	// Dir is the pool's own folder, for its disk and saved memory.
	Dir     string
	Golden  signing.Verified[provisioning.Image]
	Content storage.Source
	// Forward has a command line for each port of HostAddress. It is run for each
	// connection, with that as its stdin and stdout; see Relay.
	Forward map[int]string
	Logf    func(format string, args ...any)
}

// A VM is a running guest that waits to be admitted.
type VM struct {
	// Accel is kvm or tcg.
	Accel string

	process    *process
	unconfined bool
}

// Start returns a VM that is exactly as the image was just after booting. The first
// call for an image takes that boot; ctx bounds only the call, not the VM's life.
func Start(ctx context.Context, o Options) (*VM, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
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
			return &VM{Accel: t.accel, process: p, unconfined: !o.SandboxedOnly}, nil
		}
		if made || ctx.Err() != nil {
			return nil, err
		}
		// As after an upgrade of the kernel or a change of processor.
		o.Logf("the saved VM no longer resumes (%v); making it anew", err)
		if err := os.RemoveAll(t.dir); err != nil {
			return nil, err
		}
	}
}

func (o Options) check() error {
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("%s is not on $PATH; install QEMU (on Debian, qemu-system-x86)", program)
	}
	switch image := o.Golden.Predicate(); {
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
		if lock, err := storage.TryLock(dir); !errors.Is(err, storage.ErrLocked) {
			return lock, err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (o Options) resume(ctx context.Context, t template) (*process, error) {
	memory, err := os.Open(filepath.Join(t.dir, memoryName))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	// Through a pipe, as newer QEMUs no longer take a file's descriptor.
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

// Admit hands the guest an invitation, fresh randomness and the time.
func (vm *VM) Admit(invitation string) error {
	h := guest.Handover{Version: guest.Version, Invitation: invitation, Seed: make([]byte, 64), UnixMilli: time.Now().UnixMilli(), Unconfined: vm.unconfined}
	rand.Read(h.Seed)
	_ = vm.process.port.SetWriteDeadline(time.Now().Add(time.Minute))
	return json.NewEncoder(vm.process.port).Encode(h)
}

// Stop kills the VM and waits until it is gone. It may be called again.
func (vm *VM) Stop() { vm.process.stop() }

// Gone is closed once QEMU has exited, as it does when the guest powers off or reboots.
func (vm *VM) Gone() <-chan struct{} { return vm.process.exited }
