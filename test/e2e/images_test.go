//go:build linux

package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"

	"playpen/internal/cli/home"
	"playpen/internal/machine/uplink"
	"playpen/internal/operator/client"
	"playpen/internal/operator/fleet"
	"playpen/provisioning"
	"playpen/storage"
)

func sampleDisk(t *testing.T) string {
	return must(filepath.Abs("../../provisioning/testdata/disk.img.xz"))(t)
}

// noisyDisk returns name, a new disk of random bytes.
func (r *rig) noisyDisk(name string, size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return r.write(name, string(data))
}

type storedImage struct {
	provisioning.Image
	Pinned string
}

func (r *rig) captureImage(args ...string) storedImage {
	r.t.Helper()
	return decode[storedImage](r.start("playpen-reimage", append([]string{"capture", "--json"}, args...)...).exits(0))
}

func (r *rig) chunkOf(image storedImage) storage.Ref {
	for ref := range must(provisioning.ReadIndex(context.Background(), r.home.Share().Blobs(), image.Index))(r.t).
		Chunks() {
		return ref
	}
	r.t.Fatal("the image has no chunk")
	return storage.Ref{}
}

// reimage starts playpen-reimage on the machine.
func (m *machine) reimage(args ...string) *process {
	m.rig.t.Helper()
	cmd := m.rig.command("playpen-reimage", args...)
	cmd.Env = append(cmd.Env, "PLAYPEN_HOME="+m.rig.path("no host here"), "PLAYPEN_RUNNER_HOME="+string(m.home))
	return start(m.rig.t, cmd)
}

// issue gives the machine name one more identity, as build --for and rescue do.
func (r *rig) issue(name string, rescue bool) (*machine, uplink.Identity) {
	r.t.Helper()
	c := client.New(r.home)
	defer c.Close()
	name = must(must(c.Ledger())(r.t).Members.MachineName(name))(r.t)
	id, key, err := uplink.NewIdentity(name, []string{r.address()}, must(r.home.Keys().SSHKey())(r.t).PublicKey(),
		must(r.home.Keys().PublicKey(home.SigningKey))(r.t))
	check(r.t, err)
	check(r.t, fleet.Enrol(r.t.Context(), c, name, key, rescue))
	m := r.machine(name + " " + rand.Text())
	r.write(m.home.Identity(), string(must(json.Marshal(id))(r.t)))
	return m, id
}

func TestAMachineRestoresOverSFTP(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.join("laptop")
	m, _ := r.issue("laptop", true)
	// More than a restore holds in memory, so that the rest is probed.
	first := r.captureImage("--for", "LAPTOP", "clean", r.noisyDisk("golden.img", 20<<20))
	images := decode[[]storedImage](m.reimage("list", "--json").exits(0))
	if len(images) != 1 || images[0] != first || first.For != "laptop" {
		t.Fatalf("the machine lists %+v, want %+v", images, first)
	}
	m.reimage("restore", "clean", "disk.img").exits(0)
	golden := r.read("golden.img")
	r.write("disk.img", golden[:1<<20]+"drift"+golden[1<<20+5:])
	m.reimage("verify", "clean", "disk.img").exits(1)

	r.captureImage("--for", "laptop", "clean", r.noisyDisk("newer.img", 1<<20))
	report := decode[provisioning.Report](m.reimage("restore", "--yes", "--json", first.Pinned, "disk.img").exits(0))
	if r.read("disk.img") != golden || report.BytesFetched > 257<<10 {
		t.Fatalf("wrong restore: %+v", report)
	}

	last := golden[len(golden)-64:]
	for _, blob := range must(filepath.Glob(filepath.Join(string(r.home.Share().Blobs()), "*")))(t) {
		if content := r.read(blob); len(content) > 64 && content[len(content)-64:] == last {
			check(t, os.Remove(blob))
		}
	}
	before := r.read(r.noisyDisk("disk.img", 20<<20))
	m.reimage("restore", "--yes", first.Pinned, "disk.img").exits(1).says("is missing")
	if r.read("disk.img") != before {
		t.Error("the disk was written although its last chunk is missing")
	}
}

func TestOnlyItsMachineSeesAnImage(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	laptop, other := r.stickKey("laptop"), r.stickKey("other")
	secret := r.captureImage("--for", "laptop", "secret", r.noisyDisk("a.img", 1<<20))
	r.captureImage("--for", "other", "theirs", r.noisyDisk("b.img", 1<<20))
	r.captureImage("nobodys", "a.img")
	// A reader that takes a name after an image was made for it is still no machine.
	r.captureImage("--for", "reader", "early", "a.img")
	_, private, _ := ed25519.GenerateKey(nil)
	reader := must(ssh.NewSignerFromKey(private))(t)
	r.playpen("invite", "--key", r.write("reader.pub", string(ssh.MarshalAuthorizedKey(reader.PublicKey()))), "reader").
		exits(0)
	r.start("playpen-reimage", "capture", "--for", "reader", "late", "a.img").exits(1).says("is a reader")

	chunk := "/sha256/" + r.chunkOf(secret).Digest.String()
	for path, owner := range map[string]ssh.Signer{
		"secret/bundle.json": laptop, "secret/index.json": laptop, "secret" + chunk: laptop, secret.Pinned + chunk: laptop,
		"theirs/bundle.json": other, "theirs" + chunk: nil, "nobodys/bundle.json": nil, "early/bundle.json": nil,
	} {
		for name, key := range map[string]ssh.Signer{"laptop": laptop, "other": other, "reader": reader} {
			client := must(ssh.Dial("tcp", r.address(), &ssh.ClientConfig{
				User: "laptop", Auth: []ssh.AuthMethod{ssh.PublicKeys(key)},
				HostKeyCallback: ssh.FixedHostKey(must(r.home.Keys().SSHKey())(t).PublicKey()),
			}))(t)
			_, err := must(sftp.NewClient(client))(t).Open("/images/" + path)
			if key == owner && err != nil || key != owner && !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%s opening %s: %v", name, path, err)
			}
			client.Close()
		}
	}
	stick, _ := r.issue("other", true)
	stick.reimage("verify", "secret", "a.img").exits(2).says("the host has no image secret for other")
	joined := r.join("laptop")
	joined.reimage("verify", "secret", "a.img").exits(2).says("key may not read images", "rescue --for")
	joined.reimage("list").fails().says("key may not read images")
}

func TestEveryKeyOfAMachineWorksUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	early, _ := r.issue("laptop", true)
	joined := r.join("laptop")
	built, _ := r.issue("Laptop", false)
	late, _ := r.issue("laptop", true)
	r.captureImage("--for", "laptop", "clean", r.noisyDisk("disk.img", 1<<20))
	joined.do("list").exits(0)
	for _, m := range []*machine{early, late} {
		m.reimage("verify", "clean", "disk.img").exits(0)
	}
	late.do().says("rescue stick's, which takes no jobs")
	built.start()
	r.sh("echo hello", "--on", "laptop").exits(0).prints("hello\n")
	r.playpen("revoke", "laptop").exits(0)
	r.join("laptop")
	for _, m := range []*machine{early, built, late} {
		m.reimage("list").exits(1).says("revoked")
	}
}

func TestAnImageDoesNotGoToTheNextMachineOfItsName(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.captureImage("--for", "laptop", "backup", r.noisyDisk("disk.img", 1<<20))
	first, _ := r.issue("laptop", true)
	first.reimage("verify", "backup", "disk.img").exits(0)
	r.playpen("revoke", "laptop").exits(0)
	give := func(args ...string) *process { return r.start("playpen-reimage", append([]string{"give"}, args...)...) }
	give("backup", "laptop").fails().says("no machine named laptop")
	owner := func() string {
		return decode[[]storedImage](r.start("playpen-reimage", "list", "--json").exits(0))[0].For
	}

	second, _ := r.issue("laptop", true)
	if second.reimage("verify", "backup", "disk.img").exits(2).says("has no image backup"); owner() != "" {
		t.Errorf("the image is listed for %s", owner())
	}
	give("backup", "LAPTOP").exits(0)
	second.reimage("verify", "backup", "disk.img").exits(0)

	desk, _ := r.issue("desk", true)
	give("backup", "desk").fails().says("about to take backup from")
	give("--yes", "backup", "desk").exits(0).prints("backup is for desk\n")
	desk.reimage("verify", "backup", "disk.img").exits(0)
	if second.reimage("verify", "backup", "disk.img").exits(2); owner() != "desk" {
		t.Errorf("the image is listed for %s", owner())
	}
}
