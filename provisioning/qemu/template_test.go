package qemu

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"playpen/provisioning/qemu/guest"
	"playpen/storage"
)

// The first release named a saved VM by its settings alone, and booted it on a processor without AVX.
func TestAVMSavedOnOtherHardwareIsNotResumed(t *testing.T) {
	binary, err := os.Stat(fakeQEMU(t, ""))
	if err != nil {
		t.Fatal(err)
	}
	o := options{Settings: Settings{Accel: "tcg", Memory: 2 << 30, CPUs: 2}, Dir: t.TempDir()}
	key := fmt.Sprint(guest.Version, o.Golden.Pin(), o.Accel, o.Memory, o.CPUs, false,
		binary.Size(), binary.ModTime().Unix())
	old := filepath.Join(o.Dir, storage.RefOf([]byte(key)).Digest.String()[:16])
	if err := os.Mkdir(old, 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(old, accelName), []byte("tcg"), 0o600); err != nil {
		t.Fatal(err)
	}
	// There is no image, so making a new one fails; what counts is that it is tried.
	if got, made, _ := o.template(t.Context()); !made || got.dir == old {
		t.Errorf("it would resume %s", got.dir)
	}
}
