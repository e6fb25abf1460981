package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"playpen/provisioning"
	"playpen/provisioning/qemu/guest"
	"playpen/storage"
)

const (
	diskName   = "disk.raw"
	memoryName = "memory"
	// accelName is written last, and so marks a template as whole.
	accelName = "accel"

	// kvmBootTimeout is several times a boot under KVM. Inside some VMs /dev/kvm opens, but a guest hangs.
	kvmBootTimeout = 45 * time.Second
)

// A template is a folder with a booted disk and the memory that goes with it. It is
// a cache, named by all that it depends on.
type template struct{ dir, accel string }

func (o options) template(ctx context.Context) (t template, made bool, _ error) {
	path, _ := exec.LookPath(program)
	binary, err := os.Stat(path)
	if err != nil {
		return t, false, err
	}
	// Saved memory suits only the hardware that it was booted on, and QEMU does not notice every difference.
	hardware := [][]string{o.hardware("kvm", false), o.hardware("tcg", false)}
	key := fmt.Sprint(guest.Version, o.Golden.Pin(), o.Accel, hardware, binary.Size(), binary.ModTime().Unix())
	t.dir = filepath.Join(o.Dir, storage.RefOf([]byte(key)).Digest.String()[:16])
	if accel, err := storage.ReadFile(filepath.Join(t.dir, accelName), 16); err == nil && !o.lacksWheels(t.dir) {
		t.accel = string(accel)
		return t, false, nil
	}

	o.earlier, _ = readOffers(t.dir)
	if t.accel, err = o.bootWithFallback(ctx, t.dir); err == nil {
		err = storage.WriteFile(filepath.Join(t.dir, accelName), []byte(t.accel), 0o600)
	}
	// Remove the new template if it failed, and otherwise all the older ones.
	// VMs that still run on an older one have its files open, and so keep them.
	others, _ := os.ReadDir(o.Dir)
	for _, e := range others {
		dir := filepath.Join(o.Dir, e.Name())
		isNew := dir == t.dir
		if isNew && err != nil || !isNew && err == nil {
			_ = os.RemoveAll(dir)
		}
	}
	return t, true, err
}

func (o options) bootWithFallback(ctx context.Context, dir string) (accel string, _ error) {
	if o.Accel != "auto" {
		return o.Accel, o.boot(ctx, dir, o.Accel)
	}
	err := syscall.Access("/dev/kvm", 6) // Read and write.
	if err != nil {
		err = fmt.Errorf("/dev/kvm: %w", err)
	} else if err = o.boot(ctx, dir, "kvm"); err == nil || ctx.Err() != nil {
		return "kvm", err
	}
	o.Logf("KVM does not work here (%.200v); emulating, which is slower", err)
	return "tcg", o.boot(ctx, dir, "tcg")
}

// boot makes a template in dir. It does without the wheel sets if they cannot be prepared.
func (o options) boot(ctx context.Context, dir, accel string) error {
	err := o.bootOnce(ctx, dir, accel, len(o.Wheels) > 0)
	if errors.Is(err, errUnprepared) && ctx.Err() == nil {
		o.Logf("%v; each VM will prepare what its job needs", err)
		return o.bootOnce(ctx, dir, accel, false)
	}
	return err
}

func (o options) bootOnce(ctx context.Context, dir, accel string, withWheels bool) error {
	disk, restoreBegan := filepath.Join(dir, diskName), time.Now()
	if err := errors.Join(os.RemoveAll(dir), storage.MakeDir(dir)); err != nil {
		return err
	}
	if _, err := provisioning.Restore(ctx, o.Golden, o.Content, disk, provisioning.Options{}); err != nil {
		return err
	}
	booting := ctx
	if accel == "kvm" && o.Accel == "auto" {
		var cancel context.CancelFunc
		late := fmt.Errorf("a guest did not boot within %s", kvmBootTimeout)
		booting, cancel = context.WithTimeoutCause(ctx, kvmBootTimeout, late)
		defer cancel()
	}
	o.Logf("booting %s once under %s, to save its memory", o.Golden.Predicate().Name, strings.ToUpper(accel))
	began := time.Now()
	p, err := launch(dir, o.hardware(accel, false), nil)
	if err != nil {
		return err
	}
	defer p.stop()
	var takesWheels bool
	err = p.drive(booting, func() (err error) {
		takesWheels, err = p.awaitReady()
		return err
	})
	if err != nil {
		return err
	}
	o.Logf("booted in %s", time.Since(began).Round(time.Millisecond))

	prepared := false
	if takesWheels && withWheels {
		if prepared, err = o.prepareWheels(ctx, p, time.Since(restoreBegan)); err != nil {
			return err
		}
	}
	if takesWheels {
		if err := o.withOffers(o.earlier, prepared).write(dir); err != nil {
			return err
		}
	}
	return p.drive(ctx, func() error {
		memory, err := storage.NewDraft(filepath.Join(dir, memoryName), 0o600, p.save)
		if err != nil {
			return err
		}
		return storage.Commit(memory)
	})
}

// awaitReady waits until the guest says that its memory may be saved.
func (p *process) awaitReady() (takesWheels bool, _ error) {
	said := make([]byte, len(guest.Ready))
	_, err := io.ReadFull(p.port, said)
	if err != nil || string(said) != guest.Ready && string(said) != guest.ReadyWithoutWheels {
		return false, errors.New("the guest never said that it was ready; " +
			"the image must come from this version's `playpen-reimage build`")
	}
	return string(said) == guest.Ready, nil
}

// save stops the guest, and writes its memory to w. QEMU flushes the disk as it does.
func (p *process) save(w io.Writer) error {
	r, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	err = p.call("stop", nil, nil)
	if err == nil {
		err = p.call("migrate-set-parameters", map[string]any{"max-bandwidth": 1 << 40}, nil)
	}
	if err == nil {
		err = p.call("getfd", map[string]string{"fdname": "memory"}, nil, int(theirs.Fd()))
	}
	theirs.Close()
	if err == nil {
		err = p.call("migrate", map[string]string{"uri": "fd:memory"}, nil)
	}
	if err == nil {
		_, err = io.Copy(w, r)
	}
	if err != nil {
		return err
	}
	return p.awaitStatus("query-migrate", "completed")
}
