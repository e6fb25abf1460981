//go:build linux

package e2e

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/signing"
	"playpen/storage"
	"playpen/storage/share"
	"playpen/storage/tree"
)

const honest = "#!/bin/sh\necho executed\n"

// A target is a signed job or script that is about to be tampered with.
type target struct {
	*rig
	bundle  []byte
	program job.Program
	// same is what was signed, and other is the same program as another kind of statement.
	same, other signing.Predicate
}

func (x *target) blob(d storage.Digest) string { return x.home.Share().Blobs().Path(d) }

func (x *target) sign(key home.KeyName, p signing.Predicate) {
	var err error
	x.bundle, _, err = must(x.home.Keys().Signer(key))(x.t).Sign(p)
	check(x.t, err)
}

// reindex puts another valid index in place of the signed one.
func (x *target) reindex(change func([]tree.Entry) []tree.Entry) {
	index := must(tree.Read(x.t.Context(), x.home.Share().Blobs(), x.program.Index))(x.t)
	x.write(x.blob(x.program.Index.Digest), string(must(must(tree.New(change(index.Entries())))(x.t).Encode())(x.t)))
}

func editStatement(t *testing.T, bundle []byte, old, new string) []byte {
	var b struct{ DSSEEnvelope struct{ Payload []byte } }
	check(t, json.Unmarshal(bundle, &b))
	payload, encode := b.DSSEEnvelope.Payload, base64.StdEncoding.EncodeToString
	if !bytes.Contains(payload, []byte(old)) {
		t.Fatalf("the statement lacks %q", old)
	}
	return bytes.Replace(bundle, []byte(encode(payload)),
		[]byte(encode(bytes.Replace(payload, []byte(old), []byte(new), 1))), 1)
}

var tamperings = map[string]struct {
	do   func(*target)
	says string
}{
	"a changed byte of content": {func(x *target) {
		x.write(x.blob(x.program.Entry.Digest), strings.Replace(honest, "d", "D", 1))
	}, "file s.sh: content does not match its digest"},
	"content longer than signed": {func(x *target) {
		x.write(x.blob(x.program.Entry.Digest), honest+"echo more\n")
	}, "file s.sh: content is longer than its signed size"},
	"large content longer than signed": {func(x *target) {
		check(x.t, os.Truncate(x.blob(storage.RefOf([]byte(noise(0, 1<<20))).Digest), 1<<40))
	}, "file data: content is longer than its signed size"},
	"content cut short": {func(x *target) {
		x.write(x.blob(x.program.Entry.Digest), honest[:20])
	}, "shorter than its signed size"},
	"missing content": {func(x *target) { check(x.t, os.Remove(x.blob(x.program.Entry.Digest))) }, "is missing"},
	"a changed byte of the index": {func(x *target) {
		x.write(x.blob(x.program.Index.Digest), strings.Replace(x.read(x.blob(x.program.Index.Digest)), "data", "dato", 1))
	}, "the index: content does not match its digest"},
	"one more file in the index": {func(x *target) {
		x.reindex(func(entries []tree.Entry) []tree.Entry {
			return append(entries, tree.Entry{Path: "sitecustomize.py", Kind: tree.File, Content: entries[1].Content})
		})
	}, "the index: content is longer than its signed size"},
	"an index that mixes signed files": {func(x *target) {
		x.reindex(func(entries []tree.Entry) []tree.Entry {
			entries[0].Content, entries[1].Content = entries[1].Content, entries[0].Content
			return entries
		})
	}, "the index: content does not match its digest"},
	"a changed byte of the statement": {func(x *target) {
		x.bundle = editStatement(x.t, x.bundle, "600000", "900000")
	}, "the signature does not match the statement"},
	"another signer":            {func(x *target) { x.sign(home.ReceiptKey, x.same) }, "signed by another signer"},
	"another kind of statement": {func(x *target) { x.sign(home.SigningKey, x.other) }, "another kind of statement"},
}

func (r *rig) signable() []string {
	return []string{"--file", r.write("data", noise(0, 1<<20)), r.write("s.sh", honest)}
}

func TestTamperedScriptIsNeitherRunNorFetched(t *testing.T) {
	t.Parallel()
	for name, tamper := range tamperings {
		t.Run(name, func(t *testing.T) {
			r, _ := served(t)
			m := r.join("laptop")
			pinned := must(share.ParseName(r.playpen(append([]string{"publish", "--name", "s"}, r.signable()...)...).line()))(t)
			x := &target{rig: r}
			stored := x.blob(must(r.home.Share().Lookup(share.Scripts, pinned))(t).Bundle.Digest)
			x.bundle = []byte(r.read(stored))
			script := must(job.VerifyScript(x.bundle, pinned, must(r.home.Keys().PublicKey(home.SigningKey))(t)))(t).Predicate()
			x.program, x.same, x.other = script.Program, script, job.Job{ID: job.NewID(), Program: script.Program}
			tamper.do(x)
			r.write(stored, string(x.bundle))

			m.do("run", "s").exits(125).prints("").says(tamper.says)
			m.do("fetch", "s", "copy").fails().says(tamper.says)
			if _, err := os.Stat(r.path("copy")); err == nil {
				t.Error("the fetch left a folder")
			}
			r.playpen("runs", "--json").prints("[]\n")
			r.playpen(append([]string{"publish", "--name", "s"}, r.signable()...)...).prints(pinned.String() + "\n")
			m.do("run", pinned.String()).exits(0).prints("executed\n")
		})
	}
}

// queue submits a job while no machine is connected, has tamper change it, and connects one.
func queue(t *testing.T, tamper func(*target), says string) {
	r, _ := served(t)
	m := r.join("laptop")
	id := r.playpen(append([]string{"run", "--detach"}, r.signable()...)...).line()
	db := must(sql.Open("sqlite", r.home.Ledger()))(t)
	defer db.Close()
	x := &target{rig: r}
	check(t, db.QueryRow("SELECT bundle FROM bundles").Scan(&x.bundle))
	j := must(signing.Verify[job.Job](x.bundle, must(r.home.Keys().PublicKey(home.SigningKey))(t)))(t).Predicate()
	x.program, x.same, x.other = j.Program, j, job.Script{Name: "s", Program: j.Program}
	tamper(x)
	must(db.Exec("UPDATE bundles SET bundle = ?", x.bundle))(t)
	m.start()
	got := decode[report](r.playpen("logs", "-f", "--json", id))
	if got.State != "refused" || got.ExitCode != 125 || got.Stdout != "" || !strings.Contains(got.Error, says) {
		t.Errorf("%+v", got)
	}
}

func TestTamperedJobIsRefused(t *testing.T) {
	t.Parallel()
	for name, tamper := range tamperings {
		t.Run(name, func(t *testing.T) { queue(t, tamper.do, tamper.says) })
	}
	type newer struct {
		job.Job
		GPUs int `json:"gpus"`
	}
	for says, change := range map[string]func(job.Job) signing.Predicate{
		"signed for another machine":     func(j job.Job) signing.Predicate { j.Machine = "desk"; return j },
		"signed as run":                  func(j job.Job) signing.Predicate { j.ID = job.NewID(); return j },
		"does not hold the signed entry": func(j job.Job) signing.Predicate { j.Entry.Digest[0]++; return j },
		`unknown field "gpus"`:           func(j job.Job) signing.Predicate { return newer{j, 1} },
	} {
		t.Run(says, func(t *testing.T) {
			queue(t, func(x *target) { x.sign(home.SigningKey, change(x.same.(job.Job))) }, says)
		})
	}
}

func TestPinsHold(t *testing.T) {
	t.Parallel()
	r, m := connected(t)
	publish := func(name, word string) share.Name {
		return must(share.ParseName(r.playpen("publish", "--name", name, r.write("s.sh", "#!/bin/sh\necho "+word)).line()))(t)
	}
	old, current, other := publish("s", "old"), publish("s", "new"), publish("other", "other")
	m.do("run", "s").prints("new\n")
	m.do("run", old.String()).prints("old\n")
	r.playpen("run", "--published", old.String()).prints("old\n")
	unknown := share.Name{Base: "s", Pin: other.Pin}.String()
	m.do("run", unknown).exits(125).prints("").says("wrong pin")
	r.playpen("run", "--published", unknown).exits(125).prints("").says("wrong pin")

	// The share answers for one version, and then for the name, with another that was truly signed.
	substitute := func(asked, with share.Name) {
		item := must(r.home.Share().Lookup(share.Scripts, with))(t)
		bundle := must(storage.ReadAll(context.Background(), r.home.Share().Blobs(), item.Bundle, 1<<20))(t)
		check(t, r.home.Share().Publish(context.Background(), share.Scripts, asked, bundle, item.Index))
	}
	substitute(old, current)
	m.do("run", old.String()).exits(125).prints("").says("wrong pin")
	r.playpen("run", "--published", old.String()).exits(125).prints("").says("wrong pin")
	substitute(current, other)
	m.do("run", "s").exits(125).prints("").says("signed under the name other")
	m.do("list").fails().shows("does not verify")
}

func TestEndlessBundleIsNotRead(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	r.publishSample()
	item := must(r.home.Share().Lookup(share.Scripts, share.Name{Base: "sample"}))(t)
	check(t, os.Truncate(r.home.Share().Blobs().Path(item.Bundle.Digest), 1<<40))
	r.join("laptop").do("run", "sample").exits(125).prints("").says("limit of 1 MiB")
}

// No version number is kept that a share could raise, so its owner can always publish over what it served.
func TestRolledBackNameShowsAndIsRepaired(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	m := r.join("laptop")
	publish := func(word string) string {
		return r.playpen("publish", "--name", "s", r.write("s.sh", "#!/bin/sh\necho "+word)).line()
	}
	old, record := publish("old"), filepath.Join(string(r.home.Share()), "scripts", "s", "current")
	before := r.read(record)
	current := publish("new")
	r.write(record, before)
	m.do("run", current).exits(0).prints("new\n")
	m.do("run", "s").exits(0).prints("old\n")
	r.playpen("show", "last", "--json").exits(0).shows(old)
	publish("newer")
	m.do("run", "s").exits(0).prints("newer\n")
}

func TestRunnerRefusesAnotherHost(t *testing.T) {
	t.Parallel()
	r, _ := served(t)
	impostor, _ := served(t)
	token := r.playpen("invite", "--token", "laptop").line()
	m := r.machine("laptop")
	m.do("join", "--host", impostor.address(), token).fails().says("not the pinned one")
	m.do("join", token).exits(0)
	m.do("list", "--host", impostor.address()).fails().says("not the pinned one")
}

func TestVerifyNoticesAnyStoredChange(t *testing.T) {
	t.Parallel()
	r, _ := connected(t)
	other := decode[report](r.sh("true", "--json")).ID
	id := decode[report](r.sh("echo out; echo err >&2; echo content > f", "--json")).ID
	stored := must(filepath.Glob(filepath.Join(r.home.Bucket(), "runs", id, "*")))(t)
	if len(stored) != 5 {
		t.Fatalf("the bucket holds %q", stored)
	}
	for _, path := range stored {
		before := r.read(path)
		changed := []byte(before)
		changed[len(changed)/2] ^= 1
		r.write(path, string(changed))
		r.playpen("verify", id).fails().says("does not verify")
		if before == "content\n" {
			r.playpen("get", id, "again").fails().says("damaged")
			if left := must(os.ReadDir(r.path("again")))(t); len(left) > 0 {
				t.Errorf("%v landed", left)
			}
		}
		r.write(path, before)
	}
	r.playpen("verify", id).exits(0)
	r.write(filepath.Join(r.home.Bucket(), "runs", id, "receipt.json"),
		r.read(filepath.Join(r.home.Bucket(), "runs", other, "receipt.json")))
	r.playpen("verify", id).fails().says("does not say what the ledger says")
}

func TestHostNeverOpensTheSigningKey(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.playpen("publish", r.write("s.sh", honest)).exits(0)
	check(t, os.Remove(filepath.Join(string(r.home.Keys()), "signing.key")))
	r.serve()
	r.join("laptop").do("run", "s.sh").exits(0).prints("executed\n")
}
