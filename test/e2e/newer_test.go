//go:build linux

package e2e

import (
	"database/sql"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/provisioning"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/bucket"
	"playpen/storage/share"
)

const (
	newerDocument = `{"version": 99, "shape": "another"}`
	upgrade       = "format version 99 is newer than the"
)

type newerScript struct{ job.Script }

func (newerScript) PredicateType() string { return "urn:playpen:script:v99" }

func TestNewerFormatsAskForAnUpgrade(t *testing.T) {
	t.Parallel()
	f := openFixture(t, earlierDir+"/v1")
	s := f.home.Share()
	refused := func(p *process) { t.Helper(); p.fails().says(upgrade, "upgrade Playpen") }
	for path, commands := range map[string][]string{
		f.home.ConfigFile():        {"playpen-serve", "playpen gc", "playpen init"},
		f.laptop.home.ConfigFile(): {"playpen-runner"},
		f.laptop.home.Identity():   {"playpen-runner"},
		filepath.Join(string(s), "scripts/hello.sh/current"): {"playpen run --published hello.sh", "playpen gc",
			"playpen keys rotate"},
	} {
		before := f.read(path)
		newer := regexp.MustCompile(`(version"? ?[=:] ?)1\b`).ReplaceAllString(before, "${1}99")
		f.write(path, newer)
		for _, command := range commands {
			if words := strings.Fields(command); words[0] == "playpen-runner" {
				refused(f.laptop.do())
			} else {
				refused(f.start(words[0], words[1:]...))
			}
		}
		if f.read(path) != newer {
			t.Errorf("%s was overwritten", path)
		}
		f.write(path, before)
	}

	raw := append([]byte{99}, "{}"...)
	refused(f.machine("late").do("join",
		"playpen_"+base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw)))))

	newer := storage.RefOf([]byte(newerDocument))
	f.write(f.blobOf(newerDocument), newerDocument)
	publish := func(kind share.Kind, p signing.Predicate) {
		bundle, pin, err := must(f.home.Keys().Signer(home.SigningKey))(t).Sign(p)
		check(t, err)
		check(t, s.Publish(t.Context(), kind, share.Name{Base: "newer", Pin: pin}, bundle, newer))
	}
	script := job.Script{Name: "newer", Program: job.Program{Index: newer, Entry: job.Entry{Path: "s"},
		Command: []string{"sh"}, Limits: job.Limits{TimeoutMS: 1000}}}
	serve := f.serve()
	for _, p := range []signing.Predicate{script, newerScript{script}} {
		publish(share.Scripts, p)
		refused(f.playpen("run", "--published", "newer"))
		refused(f.laptop.do("run", "newer"))
	}
	refused(f.playpen("gc"))
	publish(share.Images, provisioning.Image{Name: "newer", Size: 1 << 20, SectorSize: 512, Index: newer})
	refused(f.start("playpen-reimage", "restore", "--yes", "newer", "copy"))
	serve.stop()

	l := must(ledger.Open(f.home.Ledger()))(t)
	run := must(l.Runs.Get(f.Finished))(t)
	run.Results = newer
	check(t, l.Runs.Update(run))
	check(t, l.Close())
	f.write(filepath.Join(f.home.Bucket(), "runs", run.ID, newer.Digest.String()), newerDocument)
	refused(f.playpen("get", run.ID))

	unused := bucket.Settings{Endpoint: "http://" + f.address(), Name: "playpen", ViaHost: true}
	unused.Key.ID, unused.Key.Secret = "id", "secret"
	f.useBucket(unused)
	f.write(filepath.Join(f.home.Bucket(), "outside.json"), newerDocument)
	refused(f.start("playpen-serve"))

	db := must(sql.Open("sqlite", f.home.Ledger()))(t)
	must(db.Exec("PRAGMA user_version = 99"))(t)
	check(t, db.Close())
	refused(f.playpen("runs"))
	f.start("playpen-serve").fails().says("the ledger", upgrade)
}

// A record of landed files is only ever a permission to replace them, so one that cannot be read gives none.
func TestNewerRecordOfLandedFilesReplacesNothing(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	r.sh("echo first >f", "--out", "out").exits(0)
	record := must(filepath.Glob(filepath.Join(r.home.Landed(), "*")))(t)[0]
	r.write(record, strings.Replace(r.read(record), `"version":1`, `"version":99`, 1))
	if r.sh("echo second >f", "--out", "out").exits(125).says("in the way"); r.read("out/f") != "first\n" {
		t.Error("the file was replaced")
	}
}

func TestNewerProtocolsAskForAnUpgrade(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	m := r.join("laptop")
	host := must(openSubsystem(must(r.login("laptop", m.key()))(t), "playpen-control"))(t)
	check(t, frame{Message: map[string]any{"op": "hello", "seq": 1,
		"body": map[string]any{"version": 99, "slots": 1}}}.writeTo(host))
	refusal := must(readFrame(host))(t)
	const want = "the runner speaks protocol 99 and the host 1; upgrade the older of the two"
	if serve.says(want); refusal.at("error")["text"] != want {
		t.Errorf("the host says %v", refusal.Message)
	}

	socket := must(net.Dial("unix", r.home.Socket()))(t)
	defer socket.Close()
	check(t, frame{Message: map[string]any{"op": "status", "seq": 1,
		"body": json.RawMessage(newerDocument)}}.writeTo(socket))
	text, _ := must(readFrame(socket))(t).at("error")["text"].(string)
	if !strings.Contains(text, "version") || !strings.Contains(text, "restart") {
		t.Errorf("to a newer playpen, playpen-serve says %q", text)
	}
}
