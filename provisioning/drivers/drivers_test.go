package drivers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"playpen/provisioning/driver"
)

// All flags share one command line, and help groups them by their category.
func TestNamesAndFlagsAreDistinct(t *testing.T) {
	listed := map[string]bool{}
	for _, flag := range Flags() {
		name := flag.Names()[0]
		category := flag.(interface{ GetCategory() string }).GetCategory()
		if named := strings.Fields(strings.NewReplacer(",", "", " or", "").Replace(category)); listed[name] ||
			!slices.Equal(named, Owners(name)) {
			t.Errorf("--%s of %s is listed under %q, or twice", name, Owners(name), category)
		}
		listed[name] = true
	}
	for _, d := range All() {
		if Find(d.Name()) != d {
			t.Errorf("the name %s finds another driver", d.Name())
		}
	}
}

// unheardOf is a laptop whose rescue system has reported nothing.
type unheardOf struct{ driver.Laptop }

func (unheardOf) Rescue() driver.Rescue { return driver.Rescue{} }

func TestWhatCheckStoresIsEnoughToReset(t *testing.T) {
	for _, c := range []struct{ driver, script, stored, to string }{
		{"manual", "", `{}`, "a restore by hand, on the operator's word"},
		{"command", `echo noise; echo "golden $1 $PLAYPEN_MACHINE"`, `{"path":"DIR/revert"}`, "golden laptop laptop"},
		{"command", "", `{"path":"DIR/revert"}`, "the state that revert leaves"},
	} {
		dir := t.TempDir()
		t.Chdir(dir)
		if err := os.WriteFile(filepath.Join(dir, "revert"), []byte("#!/bin/sh\n"+c.script), 0o700); err != nil {
			t.Fatal(err)
		}
		m := driver.Machine{Name: "laptop", Laptop: unheardOf{}}
		checked, err := Find(c.driver).Check(t.Context(), m, driver.Flags{"command": "./revert"})
		m.Settings, _ = json.Marshal(checked.Settings)
		if err != nil || string(m.Settings) != strings.Replace(c.stored, "DIR", dir, 1) {
			t.Fatalf("%s stores %s (%v)", c.driver, m.Settings, err)
		}
		if fresh, err := Find(c.driver).Reset(t.Context(), m); err != nil || fresh.To != c.to {
			t.Errorf("%s resets to %q (%v)", c.driver, fresh.To, err)
		}
	}
}

func TestDamagedSettingsFailAReset(t *testing.T) {
	for _, name := range []string{"qemu", "proxmox", "netboot", "command"} {
		_, err := Find(name).Reset(t.Context(), driver.Machine{Settings: []byte("[]")})
		if err == nil || !strings.Contains(err.Error(), "run `playpen-reimage setup` again") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
