package qemu

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"playpen/internal/protocol/job"
	"playpen/internal/protocol/text"
	"playpen/provisioning/driver"
)

const (
	maxPool       = 64
	defaultAccel  = "auto"
	defaultMemory = 2 << 30
	defaultCPUs   = 2
)

// Driver resets a VM by starting a new one. It is a driver.Pool.
type Driver struct{}

// Name implements driver.Driver.
func (Driver) Name() string { return "qemu" }

// Flags implements driver.Driver.
func (Driver) Flags() []cli.Flag {
	const category = "qemu"
	return []cli.Flag{
		driver.ImageFlag(),
		&cli.IntFlag{Name: "count", Category: category, Value: 1, Usage: "run a pool of `N` VMs, named MACHINE-1 and so on"},
		&cli.StringFlag{
			Name: "accel", Category: category, Value: defaultAccel, Usage: "the `ACCELERATOR`: kvm, tcg for slower " +
				"emulation, or auto for KVM if it works",
		},
		&cli.StringFlag{
			Name: "memory", Category: category, Value: fmt.Sprint(defaultMemory>>30, "G"), Usage: "each VM's memory `SIZE`",
		},
		&cli.IntFlag{Name: "cpus", Category: category, Value: defaultCPUs, Usage: "give each VM `N` processors"},
		&cli.BoolFlag{
			Name: "open-network", Category: category,
			Usage: "let VMs reach the internet, your LAN and this computer's loopback",
		},
		&cli.BoolFlag{Name: "sandboxed-only", Category: category, Usage: "have VMs refuse unconfined jobs"},
	}
}

// Size implements driver.Pool.
func (Driver) Size(flags driver.Flags, current int) (int, error) {
	count := cmp.Or(current, 1)
	driver.Get(flags, "count", &count)
	if count < 1 || count > maxPool {
		return 0, driver.UsageError(fmt.Sprintf("--count must be from 1 to %d", maxPool))
	}
	return count, nil
}

// Check starts a VM and throws it away. The boot that this takes is kept for playpen-serve.
func (Driver) Check(ctx context.Context, m driver.Machine, flags driver.Flags) (driver.Checked, error) {
	settings, err := settingsFrom(m, flags)
	if err != nil {
		return driver.Checked{}, err
	}
	late := fmt.Errorf("no VM within the --timeout of %s", text.Duration(m.Timeout))
	ctx, cancel := context.WithTimeoutCause(ctx, m.Timeout, late)
	defer cancel()
	vm, err := start(ctx, m, settings, nil)
	if err != nil {
		return driver.Checked{}, err
	}
	vm.stop()
	m.Logf("a VM starts under %s", strings.ToUpper(vm.accel))
	return driver.Checked{Settings: settings}, nil
}

// settingsFrom applies the flags that were given to the pool's settings, or to the defaults if the pool is new.
func settingsFrom(m driver.Machine, flags driver.Flags) (s Settings, err error) {
	if m.Settings == nil {
		s = Settings{Accel: defaultAccel, Memory: defaultMemory, CPUs: defaultCPUs}
		err = flags.Require("image")
	} else {
		err = m.Decode(&s)
	}
	if err != nil {
		return s, err
	}
	driver.Get(flags, "image", &s.Image)
	driver.Get(flags, "accel", &s.Accel)
	driver.Get(flags, "cpus", &s.CPUs)
	driver.Get(flags, "open-network", &s.OpenNetwork)
	driver.Get(flags, "sandboxed-only", &s.SandboxedOnly)
	s.Accel = strings.ToLower(s.Accel)
	if memory, given := flags["memory"].(string); given {
		s.Memory, err = text.ParseSize(memory)
	}
	return s, err
}

// Examine looks for QEMU and for the image.
func (Driver) Examine(_ context.Context, m driver.Machine) error {
	var settings Settings
	if err := m.Decode(&settings); err != nil {
		return err
	}
	golden, _, err := m.OpenImage(settings.Image)
	if err != nil {
		return err
	}
	return options{Settings: settings, Golden: golden}.check()
}

// Try implements driver.Pool.
func (Driver) Try(ctx context.Context, m driver.Machine) error {
	var settings Settings
	if err := m.Decode(&settings); err != nil {
		return err
	}
	vm, err := start(ctx, m, settings, nil)
	if err == nil {
		vm.stop()
	}
	return err
}

// Reset starts a VM that reaches the host's two ports through Relay. It is gone once QEMU
// has exited, as QEMU does when the guest powers off or reboots.
func (Driver) Reset(ctx context.Context, m driver.Machine) (driver.Fresh, error) {
	var settings Settings
	if err := m.Decode(&settings); err != nil {
		return driver.Fresh{}, err
	}
	self, err := os.Executable()
	if err != nil {
		return driver.Fresh{}, err
	}
	forward := map[int]string{}
	for _, to := range []*net.TCPAddr{m.Host.Share, m.Host.Bucket} {
		forward[to.Port] = text.Command([]string{self, "--relay", to.String(), "--relay-slots", m.Host.RelaySlots})
	}
	log := m.Logf
	m.Logf = func(format string, args ...any) { // It is told only of slow steps, such as the first boot of an image.
		log(format, args...)
		m.Laptop.Advance(fmt.Sprintf(format, args...), 0, 0)
	}
	vm, err := start(ctx, m, settings, forward)
	if err != nil {
		return driver.Fresh{}, err
	}
	admit := func() error {
		invitation, err := m.Host.Invite(net.JoinHostPort(hostAddress, strconv.Itoa(m.Host.Share.Port)))
		if err != nil {
			return err
		}
		return vm.admit(invitation, !settings.SandboxedOnly)
	}
	to := "image " + vm.image.String()
	return driver.Fresh{To: to, How: job.Forced, Admit: admit, Stop: vm.stop, Gone: vm.exited}, nil
}

// IsFenced implements driver.Pool.
func (Driver) IsFenced(stored json.RawMessage) bool {
	var s Settings
	return json.Unmarshal(stored, &s) == nil && !s.OpenNetwork
}
