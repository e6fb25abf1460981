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
		"--driver must be qemu, proxmox, command or manual": {},
		"--vmid belongs to the proxmox driver":              {"driver": "manual", "vmid": 0},
		"--idle-after needs --when idle":                    {"driver": "manual", "idle-after": "1s"},
		"--drain and --timeout must be a second or more":    {"driver": "manual", "drain": "10ms"},
		"--command is missing":                              {"driver": "command"},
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
