//go:build linux

package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/internal/machine/uplink"
	"playpen/internal/protocol/wire"
)

// browse opens the share with a key. The connection ends with the test.
func (r *rig) browse(key ssh.Signer) *sftp.Client {
	r.t.Helper()
	files := must(sftp.NewClient(must(r.login("anyone", key))(r.t)))(r.t)
	r.t.Cleanup(func() { files.Close() })
	return files
}

func (r *rig) stickKey(machine string) ssh.Signer {
	_, id := r.issue(machine, true)
	return must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(id.Seed)))(r.t)
}

func TestRescueStickCannotReadAJob(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	p := m.puppet()
	r.sh("true", "--file", r.write("data", "private"))
	file := "/jobs/" + p.started().run + "/sha256/" + filepath.Base(r.blobOf("private"))
	must(r.browse(m.key()).Open(file))(t)
	if _, err := r.browse(r.stickKey("laptop")).Open(file); !os.IsNotExist(err) {
		t.Errorf("opening the job's file with the stick's key gave %v", err)
	}
}

func TestResetCutsEveryConnectionOfTheMachine(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.resettable().boot()
	link := must(uplink.Dial(t.Context(), m.identity()))(t)
	keyboard := must(link.Control(wire.Hello{}, func(*uplink.Control, wire.Message) {}))(t)
	files := r.browse(m.key())
	others := []*sftp.Client{r.browse(r.stickKey("box")), r.browse(r.join("other").key())}

	reset := r.start("playpen-reimage", "reset", "box")
	m.called().wipe()
	reset.exits(0)
	if keyboard.Call(t.Context(), wire.New(wire.OpPing, "", nil), nil) == nil {
		t.Error("a control channel that takes no work outlived the reset")
	}
	if _, err := files.ReadDir("/"); err == nil {
		t.Error("an SFTP connection outlived the reset")
	}
	for _, other := range others {
		must(other.ReadDir("/"))(t)
	}
}

func TestFailingReadsCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	r.write(filepath.Join(string(r.home.Share()), "scripts/damaged/current"), "not JSON")
	r.write(filepath.Join(string(r.home.Share()), "images/damaged/current"), "not JSON")
	files, began := r.browse(r.join("laptop").key()), time.Now()
	for range 300 {
		_, _ = files.Stat("/scripts/damaged")
		_, _ = files.Stat("/images/damaged")
	}
	serve.stop()
	allowed := 101 + int(time.Since(began).Seconds())
	if lines := strings.Count(serve.stderr.String(), "cannot serve"); lines < 100 || lines > allowed {
		t.Errorf("%d lines were logged", lines)
	}
}

func TestMachineCannotSignWithSHA1(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	key := must(ssh.NewSignerFromKey(must(rsa.GenerateKey(rand.Reader, 2048))(t)))(t)
	sha1Only := must(ssh.NewSignerWithAlgorithms(key.(ssh.AlgorithmSigner), []string{ssh.KeyAlgoRSA}))(t)
	token := must(wire.ParseToken(r.playpen("invite", "--token", "laptop").line()))(t)
	if _, err := r.login(wire.JoinPrefix+token.Secret, sha1Only); err == nil {
		t.Error("a machine joined with SHA-1")
	}
	must(r.login(wire.JoinPrefix+token.Secret, key))(t)
	if _, err := r.login("laptop", sha1Only); err == nil {
		t.Error("a machine logged in with SHA-1")
	}
}
