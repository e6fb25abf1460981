//go:build linux

package e2e

import (
	"io"
	"slices"
	"testing"

	"playpen/internal/cli/home"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/job"
	"playpen/signing"
)

// connectEarlierRunner greets the host as the recorded runner did, and returns its control channel.
func (f fixture) connectEarlierRunner() io.ReadWriter {
	host := must(openSubsystem(must(f.login("laptop", f.laptop.key()))(f.t), "playpen-control"))(f.t)
	hello := slices.IndexFunc(f.exchange, func(e frame) bool { return e.op() == "hello" })
	check(f.t, f.exchange[hello].writeTo(host))
	return host
}

func TestEarlierRunnerGetsNoLiveJob(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		f.serve()
		f.playpen("cancel", f.Queued).exits(0)
		early := f.playpen("start", "--on", "laptop", "early").says("for laptop to connect")
		host := f.connectEarlierRunner()
		const why = "the runner on laptop is of an earlier release"
		early.fails().says(why)
		f.playpen("start", "late").fails().says(why)
		f.playpen("cp", "w:note", "-").fails().says(why)

		plain, offer := f.sh("true", "--workspace", "w", "--detach").line(), frame{}
		for offer.Message["op"] != "offer" {
			offer = must(readFrame(host))(t)
		}
		if offer.Message["run"] != plain {
			t.Errorf("it was offered %v", offer.Message)
		}
	})
}

func TestJobThatUsesNothingNewIsSignedAsBefore(t *testing.T) {
	eachFixture(t, func(t *testing.T, f fixture) {
		l := must(ledger.Open(f.home.Ledger()))(t)
		defer l.Close()
		keys, signer := must(f.home.Keys().SigningKeys())(t), must(f.home.Keys().Signer(home.SigningKey))(t)
		signed := func(id string) job.Job {
			return must(signing.Verify[job.Job](must(l.Runs.Bundle(id))(t), keys...))(t).Predicate()
		}
		f.serve()
		for _, was := range must(l.Runs.Recent(0))(t) {
			if was.ID != f.Queued && !was.Workspace.IsSet() {
				continue
			}
			args := []string{"run", "--detach"}
			if was.Workspace.IsSet() {
				args = append(args, "--workspace", was.Workspace.Name)
			}
			entry := signed(was.ID).Entry
			script := f.write(entry.Path, f.read(f.home.Share().Blobs().Path(entry.Digest)))
			is := signed(f.playpen(append(args, script)...).line())
			is.ID = was.ID
			if _, pin, err := signer.Sign(is); err != nil || pin != was.Statement {
				t.Errorf("it was %+v, and is %+v (%v)", signed(was.ID), is, err)
			}
		}
	})
}
