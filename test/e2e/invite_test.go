//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"playpen/storage"
)

// download returns the host's runner for arch, or "" if there is none to be had.
func (r *rig) download(arch string) string {
	response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/playpen-runner-linux-%s", r.port+2, arch))
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return ""
	}
	return must(storage.Measure(response.Body))(r.t).Digest.String()
}

func TestInviteWaitsForTheMachine(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.playpen("invite", "laptop").exits(1).prints("").says("playpen-serve is not running", "`playpen-serve install`")
	r.serve()
	invite := r.playpen("invite", "laptop", "--json").says("only this computer can connect", "waiting for laptop").
		shows("}\n")
	var said struct{ Token, Line string }
	check(t, json.Unmarshal([]byte(invite.stdout.String()), &said))
	want := must(storage.MeasureFile(filepath.Join(bin, "playpen-runner")))(t).Digest.String()
	got := r.download(runtime.GOARCH)
	if got != want || !strings.Contains(said.Line, want) || !strings.Contains(said.Line, "join --install "+said.Token) {
		t.Fatalf("the runner is %s, the download %s, and the line %s", want, got, said.Line)
	}
	m := r.machine("laptop")
	m.do("join", said.Token).exits(0)
	if invite.says("laptop has joined"); r.download(runtime.GOARCH) != "" ||
		strings.Contains(invite.stderr.String(), "ready") {
		t.Error("the download outlived the invitation, or a machine with no runner is ready")
	}
	m.start()
	invite.exits(0).says("laptop is ready")
}

func TestTheDownloadEndsWithItsInvitation(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	invite := func() (*process, string) {
		p := r.playpen("invite", "laptop").says("waiting for laptop").shows("\n")
		_, token, _ := strings.Cut(p.stdout.String(), "join --install ")
		token, _, _ = strings.Cut(token, `"`)
		return p, token
	}
	r.playpen("invite", "--expires", "1", "laptop").exits(1).says("laptop did not join")
	p, _ := invite()
	r.playpen("revoke", "laptop").exits(0)
	p.exits(1).says("laptop did not join")

	p, token := invite()
	p.signal(syscall.SIGINT)
	p.exits(130)
	r.machine("laptop").do("join", token).fails().says("withdrawn")

	// The second takes another port, and the first's end must not withdraw it.
	first, _ := invite()
	_, token = invite()
	if first.exits(1).says("replaced"); r.download(runtime.GOARCH) != "" {
		t.Error("the download outlived the invitation")
	}
	r.machine("laptop").do("join", token).exits(0)
}

func TestRunnersAreFoundFromTheProgramsRealPlace(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	// A copy of a program that is being written may be busy in another test's fork; a link is not.
	check(t, os.MkdirAll(r.path("prefix/bin"), 0o755))
	check(t, os.Link(filepath.Join(bin, "playpen"), r.path("prefix/bin/playpen")))
	check(t, os.Symlink("prefix/bin/playpen", r.path("link")))
	invite := func() *process {
		cmd := r.command(r.path("link"), "invite", "laptop")
		cmd.Env = append(cmd.Env, "PATH=")
		return start(t, cmd)
	}
	invite().exits(1).says("no runner to hand out", "--token")

	r.write("prefix/lib/playpen/playpen-runner-linux-arm64", "arm in lib")
	p := invite().says("there is no runner for amd64", "`make build`", "waiting for laptop")
	p.signal(syscall.SIGINT)
	p.exits(130)

	r.write("prefix/lib/playpen/playpen-runner-linux-amd64", "amd in lib")
	r.write("prefix/bin/playpen-runner-linux-amd64", "amd beside")
	invite().says("waiting for laptop")
	for arch, want := range map[string]string{"amd64": "amd beside", "arm64": "arm in lib"} {
		if r.download(arch) != storage.RefOf([]byte(want)).Digest.String() {
			t.Errorf("the download for %s is not %q", arch, want)
		}
	}
}
