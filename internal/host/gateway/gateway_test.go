package gateway

import (
	"crypto/ed25519"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

// A rig is a gateway on loopback. Its share has one script, whose files are also those of a run on the machine "one".
type rig struct {
	*Gateway
	t          *testing.T
	address    string
	index      storage.Ref
	ledgerPath string
}

const content = "echo hello"

func newRig(t *testing.T) *rig {
	r := &rig{t: t, ledgerPath: filepath.Join(t.TempDir(), "ledger")}
	l, err := ledger.Open(r.ledgerPath)
	check(t, err)
	r.Gateway = New(Options{
		HostKey: newKey(t), Ledger: l, Share: share.Share(t.TempDir()),
		Runs: r, Rescuers: rescuers{}, Logf: t.Logf,
	})
	r.publish()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r.address = listener.Addr().String()
	var wg sync.WaitGroup
	wg.Go(func() { r.Gateway.Serve(t.Context(), listener) })
	t.Cleanup(func() {
		wg.Wait()
		l.Close()
	})
	return r
}

func (r *rig) publish() {
	t := r.t
	batch, err := r.Share.Blobs().Begin()
	check(t, err)
	file, err := batch.AddBytes(t.Context(), []byte(content))
	check(t, err)
	index, err := tree.New([]tree.Entry{
		{Path: "dir/file", Kind: tree.File, Content: file},
		{Path: "link", Kind: tree.Link, Target: "dir/file"},
		{Path: "loop", Kind: tree.Link, Target: "loop"},
	})
	check(t, err)
	encoded, err := index.Encode()
	check(t, err)
	r.index, err = batch.AddBytes(t.Context(), encoded)
	check(t, errors.Join(err, batch.Commit()))
	name := share.Name{Base: "script", Pin: storage.Digest{1}}
	check(t, r.Share.Publish(t.Context(), share.Scripts, name, []byte("bundle"), r.index))
}

func (r *rig) Assigned(machine, id string) (job.Run, bool) {
	return job.Run{Index: r.index}, machine == "one" && id == "run"
}

func (r *rig) Serve(machine string, stream io.ReadWriteCloser) {
	greeter("runs").Serve(machine, stream)
}

// A greeter tells a peer which part of the host it has reached, and under what name.
type greeter string

func (g greeter) Serve(machine string, stream io.ReadWriteCloser) {
	fmt.Fprint(stream, g, " ", machine)
}

type rescuers struct{}

func (rescuers) Serve(machine, image string, stream io.ReadWriteCloser) {
	greeter("sticks"+image).Serve(machine, stream)
}

func newKey(t *testing.T) ssh.Signer {
	_, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	key, err := ssh.NewSignerFromKey(private)
	check(t, err)
	return key
}

func (r *rig) dial(user string, key ssh.Signer) (*ssh.Client, error) {
	return ssh.Dial("tcp", r.address, &ssh.ClientConfig{
		User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyCallback: ssh.FixedHostKey(r.HostKey.PublicKey()),
	})
}

// connect admits m under a new key, and logs in with it.
func (r *rig) connect(m ledger.Member) *ssh.Client {
	key := newKey(r.t)
	m.Key = key.PublicKey().Marshal()
	check(r.t, r.Ledger.Save(m))
	conn, err := r.dial("anyone", key)
	check(r.t, err)
	return conn
}

// greeting returns what the control channel says, or nothing if there is none.
func greeting(conn *ssh.Client) string {
	session, err := conn.NewSession()
	if err != nil {
		return ""
	}
	defer session.Close()
	stdout, _ := session.StdoutPipe()
	if session.RequestSubsystem(wire.Subsystem) != nil {
		return ""
	}
	said, _ := io.ReadAll(stdout)
	return string(said)
}

func read(files *sftp.Client, path string) string {
	f, err := files.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	data, _ := io.ReadAll(f)
	return string(data)
}

func TestEachKeyGetsWhatItsRoleAllows(t *testing.T) {
	r := newRig(t)
	jobFile := "/jobs/run/sha256/" + storage.RefOf([]byte(content)).Digest.String()
	for _, c := range []struct {
		ledger.Member
		control, job string
	}{
		{ledger.Member{Name: "one"}, "runs one", content},
		{ledger.Member{Name: "one", Rescue: true}, "sticks one", ""},
		{ledger.Member{Name: "two"}, "runs two", ""},
		{ledger.Member{Name: "me", Reader: true}, "", ""},
	} {
		conn := r.connect(c.Member)
		files, err := sftp.NewClient(conn)
		check(t, err)
		for path, want := range map[string]string{
			jobFile: c.job, "/scripts/script/files/link": content, "/scripts/script/files/loop": "",
			"/scripts/other/bundle.json": "", r.Share.Blobs().Path(r.index.Digest): "",
		} {
			if got := read(files, path); got != want {
				t.Errorf("%+v reads %q at %s", c.Member, got, path)
			}
		}
		if _, err := files.Create("/scripts/script/files/dir/file"); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%+v writes: %v", c.Member, err)
		}
		if got := greeting(conn); got != c.control {
			t.Errorf("%+v reaches %q", c.Member, got)
		}
	}
}

func TestInvitationAdmitsOneKey(t *testing.T) {
	r := newRig(t)
	expires := time.Now().Add(time.Hour)
	invitation := ledger.Invitation{Name: "new", Secret: wire.SecretDigest("secret"), Expires: expires}
	check(t, r.Ledger.Apply(ledger.Change{Invite: []ledger.Invitation{invitation}}))
	first, second := newKey(t), newKey(t)
	for i, c := range []struct {
		user     string
		key      ssh.Signer
		admitted bool
	}{
		{"new", first, false}, {wire.JoinPrefix + "wrong", first, false}, {wire.JoinPrefix + "secret", first, true},
		{wire.JoinPrefix + "secret", second, false}, {"new", first, true},
	} {
		if _, err := r.dial(c.user, c.key); (err == nil) != c.admitted {
			t.Errorf("login %d: %v", i, err)
		}
	}
}

func TestResetAndRevocationCutOnlyTheirConnections(t *testing.T) {
	r := newRig(t)
	machine, stick := r.connect(ledger.Member{Name: "one"}), r.connect(ledger.Member{Name: "one", Rescue: true})
	other := r.connect(ledger.Member{Name: "two"})
	expect := func(want ...bool) {
		t.Helper()
		for i, conn := range []*ssh.Client{machine, stick, other} {
			session, err := conn.NewSession()
			if (err == nil) != want[i] {
				t.Fatalf("connection %d: %v", i, err)
			} else if err == nil {
				session.Close()
			}
		}
	}
	expect(true, true, true)
	r.Disconnect("ONE")
	expect(false, true, true)
	check(t, r.Ledger.Apply(ledger.Change{Revoke: []string{"one"}}))
	r.Prune()
	expect(false, false, true)
}

func TestOpenFilesAreLimited(t *testing.T) {
	files, err := sftp.NewClient(newRig(t).connect(ledger.Member{Name: "one"}))
	check(t, err)
	const path = "/scripts/script/bundle.json"
	var last *sftp.File
	for range maxHandles {
		last, err = files.Open(path)
		check(t, err)
	}
	if read(files, path) != "" {
		t.Error("one file too many was opened")
	}
	check(t, last.Close())
	if read(files, path) != "bundle" {
		t.Error("closing a file made no room")
	}
}

func TestCacheIsEmptiedAtItsCapacity(t *testing.T) {
	c := cache[int]{capacity: 4}
	var parsed []int64
	for _, size := range []int64{1, 2, 1, 3, 3, 1} {
		_, err := c.get(storage.Ref{Size: size}, func() (int, int, error) {
			parsed = append(parsed, size)
			return 0, 2, nil
		})
		check(t, err)
	}
	if !slices.Equal(parsed, []int64{1, 2, 3, 1}) {
		t.Errorf("it parsed %v", parsed)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDisconnectDoesNotWaitForTheLedger(t *testing.T) {
	r := newRig(t)
	conn := r.connect(ledger.Member{Name: "one"})
	greeting(conn) // By now the gateway has registered the connection.

	// A write that waits for another process's lock holds up all other use of the ledger.
	db, err := sql.Open("sqlite", r.ledgerPath+"?_txlock=immediate")
	check(t, err)
	defer db.Close()
	lock, err := db.Begin()
	check(t, err)
	var blocked sync.WaitGroup
	for _, use := range []func(){func() { _ = r.Ledger.Save() }, r.Prune} {
		blocked.Go(use)
		time.Sleep(50 * time.Millisecond)
	}
	began := time.Now()
	r.Disconnect("one")
	if took := time.Since(began); took > 5*time.Second {
		t.Errorf("it took %s", took)
	}
	check(t, lock.Rollback())
	blocked.Wait()
}
