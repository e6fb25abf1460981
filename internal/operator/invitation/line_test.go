//go:build linux && integration

package invitation

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func standIn(arch string) []byte { return []byte("#!/bin/sh\necho \"" + arch + " ran $*\"\n") }

// A machine has only the programs that a test gives it: real ones, or a line of shell.
type machine map[string]string

func (m machine) paste(t *testing.T, shell, line string) (string, error) {
	t.Helper()
	bin, temp := t.TempDir(), filepath.Join(t.TempDir(), "it's é")
	check(t, os.Mkdir(temp, 0o700))
	for _, name := range strings.Fields("sh mktemp head sha256sum chmod rm") {
		m[name] += ""
	}
	for name, script := range m {
		if script != "" {
			check(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script), 0o700))
			continue
		}
		path, err := exec.LookPath(name)
		check(t, err)
		check(t, os.Symlink(path, filepath.Join(bin, name)))
	}
	cmd := exec.Command(shell, "-c", line)
	// A proxy for the internet has no way to the host. This one is a port that nothing can have.
	cmd.Env = []string{"PATH=" + bin, "TMPDIR=" + temp, "HOME=" + bin, "LANG=C.UTF-8", "http_proxy=http://127.0.0.1:0"}
	cmd.Dir = bin
	out, err := cmd.CombinedOutput()
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("the line left %v", left)
	}
	return string(out), err
}

func serve(t *testing.T, archs ...string) *Download {
	runners := map[string][]byte{}
	for _, arch := range archs {
		runners[arch] = standIn(arch)
	}
	d, err := Serve("127.0.0.1", 0, runners)
	check(t, err)
	t.Cleanup(d.Close)
	return d
}

const (
	sudo = `[ "$1" = true ] && exit; printf "by sudo "; exec "$@"`
	su   = `printf "by su $1 "; exec sh "$2" "$3"`
)

const pc, root, user = "echo Linux x86_64", "echo 0", "echo 1000"

func TestTheLineOnEachKindOfMachine(t *testing.T) {
	both := serve(t, "amd64", "arm64").Line([]string{"127.0.0.1"}, "playpen_T")
	for name, c := range map[string]struct {
		machine
		shell, want string
	}{
		"curl":    {machine{"uname": pc, "id": root, "curl": ""}, "dash", "amd64 ran"},
		"wget":    {machine{"uname": "echo Linux aarch64", "id": root, "wget": ""}, "bash", "arm64 ran"},
		"BusyBox": {machine{"uname": pc, "id": root, "wget": `exec /bin/busybox wget "$@"`}, "zsh", "amd64 ran"},
		"sudo":    {machine{"uname": pc, "id": user, "curl": "", "sudo": sudo}, "fish", "by sudo amd64 ran"},
		"no sudoer": {
			machine{"uname": pc, "id": user, "curl": "", "sudo": "exit 1", "su": su}, "sh", "by su root amd64 ran",
		},
		"su": {machine{"uname": pc, "id": user, "curl": "", "su": su}, "sh", "by su root amd64 ran"},
	} {
		if out, err := c.paste(t, c.shell, both); err != nil || out != c.want+" join --install playpen_T\n" {
			t.Errorf("%s: %q, %v", name, out, err)
		}
	}
	pcOnly := serve(t, "amd64").Line([]string{"127.0.0.1"}, "playpen_T")
	for want, m := range map[string]machine{
		"the host has no runner for Linux aarch64": {"uname": "echo Linux aarch64", "id": root, "curl": ""},
		"the host has no runner for Darwin x86_64": {"uname": "echo Darwin x86_64", "id": root, "curl": ""},
		"install curl or wget, and paste again":    {"uname": pc, "id": root},
	} {
		if out, err := m.paste(t, "sh", pcOnly); err == nil || out != "playpen: "+want+"\n" {
			t.Errorf("got %q and %v, want %q", out, err, want)
		}
	}
	pi := machine{"uname": "echo Linux aarch64", "getconf": "echo 32", "id": root, "curl": ""}
	if out, err := pi.paste(t, "sh", both); err == nil || !strings.Contains(out, "this system is 32-bit") {
		t.Errorf("32-bit programs on a 64-bit kernel: %q, %v", out, err)
	}
	// As on a file system that is mounted noexec.
	noexec := machine{"uname": pc, "id": root, "curl": "", "chmod": "true"}
	if out, err := noexec.paste(t, "sh", pcOnly); err == nil || !strings.Contains(out, "export TMPDIR") {
		t.Errorf("got %q and %v", out, err)
	}
}

func TestOnlyTheVeryRunnerIsRun(t *testing.T) {
	d := serve(t, "amd64")
	changed := standIn("amd64")
	changed[len(changed)-1] = ' '
	sends := func(data []byte) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }
	}
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		want   string
	}{
		"a changed byte": {sends(changed), "wrong SHA-256"},
		"cut short":      {sends(changed[:len(changed)-1]), "wrong SHA-256"},
		"no end": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, "echo amd64 ran\n")
			}
		}, "wrong SHA-256"},
		"nothing": {http.NotFound, "playpen invite is waiting"},
	} {
		// A stranger has the first address, with the same port.
		l, err := net.Listen("tcp", fmt.Sprint("127.0.0.2:", d.Port()))
		check(t, err)
		stranger := &httptest.Server{Listener: l, Config: &http.Server{Handler: c.answer}}
		stranger.Start()
		for _, fetcher := range []string{"curl", "wget"} {
			m := machine{"uname": pc, "id": root, fetcher: ""}
			out, err := m.paste(t, "sh", d.Line([]string{"127.0.0.2"}, "T"))
			if err == nil || !strings.Contains(out, c.want) || strings.Contains(out, "amd64 ran") {
				t.Errorf("%s by %s: %q, %v", name, fetcher, out, err)
			}
			out, err = m.paste(t, "sh", d.Line([]string{"127.0.0.2", "127.0.0.1"}, "T"))
			if err != nil || !strings.HasSuffix(out, "amd64 ran join --install T\n") {
				t.Errorf("%s by %s, and then the host: %q, %v", name, fetcher, out, err)
			}
		}
		stranger.Close()
	}
}

func TestAddressesStayText(t *testing.T) {
	line := serve(t, "amd64").Line([]string{"fd00::1%'$(reboot)", "desk.local"}, "T")
	quoted := strings.Count(line, "'") == 2 && !strings.ContainsAny(line, "\\\n\t")
	if !quoted || !strings.Contains(line, `for h in "[fd00::1]" "desk.local";`) {
		t.Error(line)
	}
}
