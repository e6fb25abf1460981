package drivers

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/provisioning/driver"
)

// All flags share one command line, and help groups them by their category.
func TestNamesAndFlagsAreDistinct(t *testing.T) {
	owners := map[string]string{}
	for _, d := range All() {
		if Find(d.Name()) != d {
			t.Errorf("the name %s finds another driver", d.Name())
		}
		for _, flag := range d.Flags() {
			name := flag.Names()[0]
			if owners[name] != "" {
				t.Errorf("both %s and %s have --%s", owners[name], d.Name(), name)
			}
			owners[name] = d.Name()
			if got := flag.(interface{ GetCategory() string }).GetCategory(); got != d.Name() {
				t.Errorf("--%s is listed under %q", name, got)
			}
		}
	}
}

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
		m := driver.Machine{Name: "laptop"}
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
	for _, name := range []string{"qemu", "proxmox", "command"} {
		_, err := Find(name).Reset(t.Context(), driver.Machine{Settings: []byte("[]")})
		if err == nil || !strings.Contains(err.Error(), "run `playpen-reimage setup` again") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
