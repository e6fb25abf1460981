//go:build linux

package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

// newKey writes NAME and NAME.pub, as ssh-keygen would.
func (r *rig) newKey(name string) ssh.Signer {
	_, private, _ := ed25519.GenerateKey(nil)
	key := must(ssh.NewSignerFromKey(private))(r.t)
	check(r.t, os.WriteFile(r.path(name), pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, ""))(r.t)), 0o600))
	r.write(name+".pub", string(ssh.MarshalAuthorizedKey(key.PublicKey())))
	return key
}

func (r *rig) reader(name string) ssh.Signer {
	key := r.newKey(name)
	r.playpen("invite", "--key", name+".pub", name).exits(0)
	return key
}

func (r *rig) login(user string, key ssh.Signer) (*ssh.Client, error) {
	client, err := ssh.Dial("tcp", r.address(), &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyCallback: ssh.FixedHostKey(must(r.home.Keys().SSHKey())(r.t).PublicKey()),
	})
	if err == nil {
		r.t.Cleanup(func() { client.Close() })
	}
	return client, err
}

// publishSample publishes a folder as "sample".
func (r *rig) publishSample() {
	r.write("sample/main.sh", honest)
	r.write("sample/lib/é data.bin", noise(4, 300_000))
	r.write("sample/lib/empty", "")
	r.playpen("publish", "sample").exits(0)
}

// snapshot returns the mode and content of all below dir.
func snapshot(t *testing.T, dir string) map[string]string {
	all := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil {
			ref, _ := storage.MeasureFile(path)
			info := must(e.Info())(t)
			all[path] = fmt.Sprint(info.Mode(), info.ModTime(), ref)
		}
		return err
	}))
	return all
}

func TestShareIsReadOnly(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.publishSample()
	before := snapshot(t, string(r.home.Share()))
	client := must(r.login("anyone", r.reader("me")))(t)
	files := must(sftp.NewClient(client))(t)

	const file, folder = "/scripts/sample/files/main.sh", "/scripts/sample/files"
	open := func(path string, flags int) error {
		_, err := files.OpenFile(path, flags)
		return err
	}
	reading := must(files.Open(file))(t)
	_, writeErr := reading.Write([]byte("x"))
	for name, err := range map[string]error{
		"create": open(folder+"/new", os.O_WRONLY|os.O_CREATE), "create at the top": open("/new", os.O_RDWR|os.O_CREATE),
		"write": open(file, os.O_WRONLY), "update": open(file, os.O_RDWR), "append": open(file, os.O_WRONLY|os.O_APPEND),
		"open and truncate": open(file, os.O_RDONLY|os.O_TRUNC), "write to a read handle": writeErr,
		"truncate": files.Truncate(file, 0), "truncate a handle": reading.Truncate(0), "chmod a handle": reading.Chmod(0o777),
		"chmod": files.Chmod(file, 0o777), "chown": files.Chown(file, 1, 1),
		"touch":  files.Chtimes(file, time.Now(), time.Now()),
		"remove": files.Remove(file), "rmdir": files.RemoveDirectory(folder), "mkdir": files.Mkdir(folder + "/new"),
		"rename": files.Rename(file, file+"2"), "posix rename": files.PosixRename(file, file+"2"),
		"link": files.Link(file, file+"2"), "symlink": files.Symlink("/etc/passwd", file+"2"),
	} {
		if err == nil {
			t.Errorf("%s succeeded", name)
		}
	}

	session := func() *ssh.Session {
		return must(must(r.login("root", r.reader(fmt.Sprint("key", scripts.Add(1)))))(t).NewSession())(t)
	}
	_, dialErr := client.Dial("tcp", r.address())
	_, socketErr := client.Dial("unix", r.home.Socket())
	_, listenErr := client.Listen("tcp", "127.0.0.1:0")
	for name, err := range map[string]error{
		"a shell": session().Shell(), "a command": session().Start("true"),
		"a terminal":                 session().RequestPty("xterm", 24, 80, nil),
		"a reader's control channel": session().RequestSubsystem(wire.Subsystem),
		"forwarding":                 dialErr, "forwarding to a socket": socketErr, "remote forwarding": listenErr,
	} {
		if err == nil {
			t.Errorf("%s was allowed", name)
		}
	}
	got := must(io.ReadAll(must(files.Open(file))(t)))(t)
	if string(got) != honest || !maps.Equal(snapshot(t, string(r.home.Share())), before) {
		t.Error("the share has changed")
	}
}

func TestViewHoldsOnlyWhatIsPublished(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	check(t, os.MkdirAll(r.path("sample"), 0o755))
	check(t, os.Symlink("main.sh", r.path("sample/alias")))
	check(t, os.Symlink(filepath.Join(string(r.home.Keys()), "signing.key"), r.path("sample/key")))
	r.publishSample()
	r.sh("echo up; sleep 300", "--file", r.write("private", "the job's own")).shows("up")
	id, private := r.show("last").ID, storage.RefOf([]byte("the job's own")).Digest.String()

	files := must(sftp.NewClient(must(r.login("me", r.reader("me")))(t)))(t)
	var listed []string
	for walk := files.Walk("/"); walk.Step(); {
		check(t, walk.Err())
		listed = append(listed, walk.Path())
	}
	want := []string{"/", "/scripts", "/scripts/sample"}
	for _, name := range []string{"bundle.json", "files", "files/alias", "files/lib", "files/lib/empty",
		"files/lib/é data.bin", "files/main.sh", "index.json"} {
		want = append(want, "/scripts/sample/"+name)
	}
	if slices.Sort(listed); !slices.Equal(listed, want) {
		t.Errorf("the view is %q", listed)
	}
	if got := must(io.ReadAll(must(files.Open("/scripts/sample/files/alias"))(t)))(t); string(got) != honest {
		t.Errorf("the link leads to %q", got)
	}

	other := must(sftp.NewClient(must(r.login("desk", r.join("desk").key()))(t)))(t)
	for _, path := range []string{
		"/etc/passwd", "../keys/signing.key", "/../../keys/signing.key", "/scripts/../../keys/signing.key",
		r.home.ConfigFile(),
		"/scripts/sample/files/../../../../keys/signing.key", "/scripts/sample/files/key", "/scripts/sample/current",
		"/scripts/sample\x00",
		"/blobs/" + private, "/scripts/sample/sha256/" + private, "/jobs", "/jobs/" + id,
		"/jobs/" + id + "/sha256/" + private,
	} {
		for _, client := range []*sftp.Client{files, other} {
			if _, err := client.Open(path); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("opening %q: %v", path, err)
			}
		}
	}
	must(must(sftp.NewClient(must(r.login("laptop", r.machine("laptop").key()))(t)))(t).
		Open("/jobs/" + id + "/sha256/" + private))(t)

	var err error
	for i := 0; err == nil; i++ {
		if _, err = files.Open("/scripts/sample/bundle.json"); i > 1000 {
			t.Fatal("open files have no limit")
		}
	}
	r.playpen("unpublish", "sample").exits(0)
	if _, err := other.Stat("/scripts/sample/files/main.sh"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after unpublish: %v", err)
	}
}

func TestOnlyAdmittedKeysGetIn(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	if _, err := r.login("laptop", r.newKey("stranger")); err == nil {
		t.Error("an unknown key got in")
	}

	key := r.reader("me")
	client := must(r.login("me", key))(t)
	r.playpen("revoke", "me").exits(0)
	if _, err := client.NewSession(); err == nil {
		t.Error("a revoked key is still connected")
	}
	if _, err := r.login("me", key); err == nil {
		t.Error("a revoked key got in")
	}

	n := aeon()
	run := r.sh("echo up; sleep " + n).shows("up")
	r.playpen("revoke", "laptop").exits(0)
	eventually(t, "its job has stopped", func() bool { return !running(n) })
	run.exits(125).says("revoked")
	m.runner.says("unknown or was revoked")
	m.do("list").fails().says("unknown or was revoked")
	if state := r.stateOf("laptop"); state != "" {
		t.Errorf("the revoked machine is %s", state)
	}
}

// claimed offers a public key without holding its private half.
type claimed struct {
	ssh.Signer
	key ssh.PublicKey
}

func (c claimed) PublicKey() ssh.PublicKey { return c.key }

func TestInvitationWorksOnce(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	withdrawn := r.playpen("invite", "--token", "laptop").line()
	token := r.playpen("invite", "--token", "laptop").line()
	expired := r.playpen("invite", "--token", "--expires", "0", "desk").line()
	_, err := r.login(wire.JoinPrefix+must(wire.ParseToken(token))(t).Secret,
		claimed{r.newKey("a"), r.newKey("b").PublicKey()})
	if err == nil {
		t.Error("a key that was not proven got in")
	}
	m := r.machine("laptop")
	m.do("join", token[:len(token)-9]).fails().says("cut short")
	m.do("join", token[:70], token[70:]+"\r\n").exits(0)
	identity := r.read(m.home.Identity())
	for _, spent := range []string{token, withdrawn, expired} {
		r.machine("thief").do("join", spent).fails().says("used, withdrawn or has expired")
		m.do("join", spent).fails()
	}
	if r.read(m.home.Identity()) != identity || len(must(os.ReadDir(r.path("machine thief")))(t)) != 0 {
		t.Error("a refused join changed something")
	}
	m.do("list").exits(0)
}
