package resets

import (
	"errors"
	"io"
	"strings"
	"testing"

	"playpen/internal/cli/console"
	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/operator/client"
	"playpen/internal/operator/images"
	"playpen/internal/protocol/job"
	"playpen/provisioning/driver"
)

// newPlans returns those of a host with the image clean and the machine laptop.
func newPlans(t *testing.T) Plans {
	c, out := client.New(home.Host(t.TempDir()+"/home")), console.Printer{Stderr: io.Discard}
	t.Cleanup(c.Close)
	_, err := images.Capture(t.Context(), c, out, "clean", images.Source{Path: "-", Stdin: strings.NewReader("a disk")})
	if err == nil {
		err = c.Apply(t.Context(), ledger.Change{Admit: []ledger.Member{{Name: "laptop", Key: []byte("key")}}})
	}
	p, openErr := Open(c, out)
	if err := errors.Join(err, openErr); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAMistakeStoresNothing(t *testing.T) {
	p := newPlans(t)
	for want, flags := range map[string]driver.Flags{
		"--driver must be qemu, proxmox, netboot, command or manual": {},
		"--vmid belongs to the proxmox driver":                       {"driver": "manual", "vmid": 0},
		"--idle-after needs --when idle":                             {"driver": "manual", "idle-after": "1s"},
		"--drain and --timeout must be a second or more":             {"driver": "manual", "drain": "10ms"},
		"--command is missing":                                       {"driver": "command"},
	} {
		if _, err := p.Setup(t.Context(), "laptop", Change{Flags: flags}); !errors.Is(err, driver.UsageError(want)) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if plans, err := p.ledger.Plans(); err != nil || len(plans) > 0 {
		t.Error(plans, err)
	}
}

func TestOnlyForceRisksAnOpenWorkspace(t *testing.T) {
	p := newPlans(t)
	open := ledger.Workspace{Workspace: job.Workspace{Name: "notes"}, Machine: "laptop", Runs: 1}
	if err := p.ledger.Save(open); err != nil {
		t.Fatal(err)
	}
	change := Change{Flags: driver.Flags{"driver": ledger.ManualDriver, "when": "every-run"}}
	if _, err := p.Setup(t.Context(), "LAPTOP", change); err == nil || !strings.Contains(err.Error(), "workspace notes") {
		t.Fatal(err)
	}
	change.Force = true
	if stored, err := p.Setup(t.Context(), "LAPTOP", change); err != nil || stored.Machines[0] != "laptop" {
		t.Fatal(stored, err)
	}
}

func TestWhatIsRestoredIsNeverAGuess(t *testing.T) {
	p := newPlans(t)
	setup := func(flags driver.Flags) (job.Restore, error) {
		flags["driver"] = ledger.ManualDriver
		_, err := p.Setup(t.Context(), "LAPTOP", Change{Flags: flags})
		restore, readErr := p.ledger.RestoreOf("laptop")
		return restore, errors.Join(err, readErr)
	}
	refuses := func(want string, flags driver.Flags, reported ...job.Disk) {
		t.Helper()
		saveErr := p.ledger.Save(ledger.Hardware{Machine: "laptop", Hardware: job.Hardware{Disks: reported}})
		if _, err := setup(flags); saveErr != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v and %v, want %s", err, saveErr, want)
		}
	}
	refuses("is not for laptop", driver.Flags{"image": "clean", "disk": "A1"})
	if _, err := images.Give(t.Context(), p.client, p.out, "clean", "laptop", nil); err != nil {
		t.Fatal(err)
	}
	refuses("--image is missing", driver.Flags{"disk": "A1"})
	refuses("no rescue stick has reported", driver.Flags{"image": "clean"})
	refuses("serial number B2", driver.Flags{"image": "clean"}, job.Disk{Serial: "A1"}, job.Disk{Serial: "B2"})
	refuses("removable", driver.Flags{"image": "clean"}, job.Disk{Serial: "A1", Removable: true})
	refuses("is not a serial number", driver.Flags{"image": "clean", "disk": "/dev/sda"}, job.Disk{Serial: "A1"})
	want := job.Restore{Image: "clean", Disk: "A1", Quick: true}
	for _, flags := range []driver.Flags{{"image": "clean", "quick": true}, {"when": "dirty"}} {
		if got, err := setup(flags); err != nil || got != want {
			t.Errorf("%v records %+v: %v", flags, got, err)
		}
	}
}
