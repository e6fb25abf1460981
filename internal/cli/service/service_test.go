package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A fake is a system in a folder, on which commands are only noted.
type fake struct {
	System
	t   *testing.T
	ran []string
}

func newFake(t *testing.T, files ...string) *fake {
	f := &fake{t: t}
	f.System = System{root: t.TempDir(), run: func(_ context.Context, words ...string) error {
		f.ran = append(f.ran, strings.Join(words, " "))
		return nil
	}}
	for _, name := range files {
		check(t, f.write(name, []byte("was "+name), 0o755))
	}
	return f
}

func (f *fake) read(name string) string {
	data, _ := os.ReadFile(f.path(name))
	return string(data)
}

func (f *fake) files() (names []string) {
	check(f.t, filepath.Walk(f.root, func(path string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			names = append(names, strings.TrimPrefix(path, f.root))
		}
		if err == nil && path != f.root && info.Mode()&0o004 == 0 {
			f.t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
	return names
}

const (
	download = "/tmp/r"
	abi4     = "/etc/apparmor.d/abi/4.0"
	enforced = "/sys/kernel/security/apparmor/.replace"
)

func TestTheRunnersInstallCanBeRepeatedAndUndone(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	for name, c := range map[string]struct {
		files           []string
		starts          string
		profile, loaded bool
	}{
		"a download":          {files: []string{download}, starts: copyFile},
		"a package":           {files: []string{"/usr/bin/playpen-runner"}, starts: "/usr/bin/playpen-runner"},
		"make install":        {files: []string{linkFile}, starts: linkFile},
		"beside an older one": {files: []string{download, linkFile}, starts: copyFile},
		"AppArmor 3":          {files: []string{download, enforced}, starts: copyFile},
		"AppArmor 4":          {files: []string{download, abi4, enforced}, starts: copyFile, profile: true, loaded: true},
		"AppArmor 4, off":     {files: []string{download, abi4}, starts: copyFile, profile: true},
		"a container": {
			files: []string{download, abi4, enforced, "/run/systemd/container"}, starts: copyFile, profile: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, c.files...)
			before := f.files()
			for range 2 {
				written, err := f.InstallRunner(t.Context(), Runner{Program: c.files[0], Dir: "/var/lib/playpen-runner"})
				if want := slices.Sorted(slices.Values(append(written, before...))); err != nil ||
					!slices.Equal(slices.Sorted(slices.Values(f.files())), want) {
					t.Fatalf("it wrote %q, but there are %q: %v", written, f.files(), err)
				}
			}
			starts := strings.Contains(f.read(RunnerUnitFile), `ExecStart=:"`+c.starts+`"`)
			if !starts || f.read(c.starts) != "was "+c.files[0] {
				t.Errorf("%s\nstarts %q", f.read(RunnerUnitFile), f.read(c.starts))
			}
			if strings.Contains(f.read(profileFile), c.starts+" flags=(unconfined)") != c.profile {
				t.Errorf("the profile is %q", f.read(profileFile))
			}
			for range 2 {
				_, err := f.UninstallRunner(t.Context())
				check(t, err)
			}
			ran := strings.Join(f.ran, "\n")
			if !slices.Equal(f.files(), before) || strings.Contains(ran, "apparmor_parser --replace") != c.loaded ||
				strings.Contains(ran, "apparmor_parser --remove") != c.loaded {
				t.Errorf("%q are left after\n%s", f.files(), ran)
			}
		})
	}
}

func TestWhatAServiceCannotHoldChangesNothing(t *testing.T) {
	f := newFake(t, download)
	for _, dir := range []string{"/a\nUser=0", "/caf\xe9"} {
		_, runnerErr := f.InstallRunner(t.Context(), Runner{Program: download, Dir: dir})
		_, systemdErr := systemd{f.System, "/unit"}.Install(t.Context(), Host{Program: download, Dir: dir})
		_, launchdErr := launchd{f.System, "/plist", "gui/501"}.Install(t.Context(), Host{Program: download, Dir: dir})
		if runnerErr == nil || systemdErr == nil || launchdErr == nil {
			t.Errorf("%q: %v, %v, %v", dir, runnerErr, systemdErr, launchdErr)
		}
	}
	if _, err := (systemd{f.System, "/unit"}).Install(t.Context(), Host{Program: "/ann's/serve"}); err == nil ||
		len(f.files()) != 1 || f.ran != nil {
		t.Errorf("%v, with %q after %q", err, f.files(), f.ran)
	}
}

func TestAnAgentIsGoneBeforeItIsLoadedAgain(t *testing.T) {
	f := newFake(t)
	loaded, stopping := false, 0
	f.run = func(_ context.Context, words ...string) error {
		switch command := strings.Join(words[1:], " "); {
		case command == "bootout gui/501/org.playpen.serve":
			stopping = 2
		case command == "bootstrap gui/501 /agents/a.plist" && !loaded && f.has("/agents/a.plist"):
			loaded = true
		case words[1] == "bootstrap":
			return errors.New("5: Input/output error")
		case command == "print gui/501/org.playpen.serve":
			if stopping--; stopping == 0 || !loaded {
				loaded = false
				return errors.New("could not find service")
			}
		}
		return nil
	}
	m := launchd{f.System, "/agents/a.plist", "gui/501"}
	for range 2 {
		_, err := m.Install(t.Context(), Host{Program: "/serve"})
		check(t, err)
	}
	if removed, err := m.Uninstall(t.Context()); err != nil || len(removed) != 1 || loaded || f.files() != nil {
		t.Errorf("removed %q: %v", removed, err)
	}
}
