package qemu

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fakeQEMU puts first on $PATH a QEMU that says this and exits, and returns its path.
func fakeQEMU(t *testing.T, said string) string {
	dir := t.TempDir()
	script := "#!/bin/sh\ncat >&2 <<'END'\n" + said + "END\n"
	if err := os.WriteFile(filepath.Join(dir, program), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return filepath.Join(dir, program)
}

// failure returns what drive makes of a QEMU that says this and exits.
func failure(t *testing.T, said string) string {
	fakeQEMU(t, said)
	p, err := launch(t.TempDir(), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return p.drive(t.Context(), func() error {
		_, _ = io.Copy(io.Discard, p.port)
		return errors.New("the guest was not ready")
	}).Error()
}

func TestWarningsDoNotHideTheError(t *testing.T) {
	const warning = program + ": -mon chardev=c: warning: '-mon' is deprecated\nUse '-object' instead.\n"
	const fault = program + ": cannot set up guest memory 'pc.ram'\nAsk for less.\n"
	if got := failure(t, warning); !strings.HasPrefix(got, "the guest was not ready") {
		t.Errorf("after a warning alone, got %q", got)
	}
	want := program + ": cannot set up guest memory 'pc.ram' Ask for less."
	if got := failure(t, warning+fault+strings.Repeat(warning, 10)); got != want {
		t.Errorf("with an error among warnings, got %q", got)
	}
}

func TestTheDeprecatedMonitorFlagIsNotUsed(t *testing.T) {
	if args := (options{}).hardware("tcg", true); slices.Contains(args, "-mon") {
		t.Errorf("the arguments are %q", args)
	}
}
