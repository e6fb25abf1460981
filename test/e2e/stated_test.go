//go:build linux

package e2e

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/protocol/job"
	"playpen/internal/protocol/wire"
	"playpen/storage"
	"playpen/storage/share"
)

// capped starts one of our programs with 256 MiB of memory and 20 seconds of processor at
// most. Reading what is over a limit would take more of one or the other.
func (r *rig) capped(program string, args ...string) *process {
	r.t.Helper()
	cmd := r.command("sh", append([]string{"-c", `ulimit -d 262144 && ulimit -t 20 && exec "$@"`, "sh",
		filepath.Join(bin, program)}, args...)...)
	cmd.Env = append(cmd.Env, "PLAYPEN_RUNNER_HOME="+string(r.machine("laptop").home))
	return start(r.t, cmd)
}

// cappedPair returns a host and its machine, both under the cap.
func cappedPair(t *testing.T, settings ...string) (*rig, *process, *machine) {
	r := newRig(t)
	r.init(settings...)
	serve := r.capped("playpen-serve").says("serving the share")
	m := r.join("laptop")
	m.runner = r.capped("playpen-runner").says("connected to the host")
	return r, serve, m
}

func (r *rig) sparse(name string, size int64) string {
	check(r.t, os.Truncate(r.path(r.write(name, "")), size))
	return name
}

func TestStatedLimitsOfInput(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.init()
	r.write("s.sh", honest)
	var many, long []string
	for i := range 1000 {
		r.write(fmt.Sprint("thousand/", i), "")
	}
	for i := range 100 {
		many = append(many, fmt.Sprint("--file=thousand:", i))
	}
	for i := range 9 {
		long = append(long, fmt.Sprintf("--env=V%d=%s", i, strings.Repeat("x", 100<<10)))
	}
	r.write("deep/"+strings.Repeat("d/", 63)+"f", "")
	r.write("long/"+strings.Repeat(strings.Repeat("d", 203)+"/", 5)+"f", "")
	for _, c := range []struct {
		limit string
		flags []string
	}{
		{"limit of 100000 files", many},
		{"limit of 16 GiB", []string{"--file", r.sparse("huge", 16<<30+1)}},
		{"limit of 16 GiB", []string{"--stdin", "huge"}},
		{"limit of 16 GiB", []string{"--file", r.sparse("half", 8<<30), "--file", "half:again"}},
		{"limit of 1024 bytes", []string{"--file", "long"}},
		{"limit of 64 levels", []string{"--file", "deep"}},
		{"limit of 1 MiB", long},
	} {
		r.capped("playpen", append(append([]string{"run"}, c.flags...), "s.sh")...).exits(125).says(c.limit)
	}
	if blobs, _ := os.ReadDir(string(r.home.Share().Blobs())); len(blobs) > 0 {
		t.Errorf("refused jobs left %d blobs", len(blobs))
	}
}

func TestStatedLimitsOfOutput(t *testing.T) {
	t.Parallel()
	r, _, _ := cappedPair(t)
	run := func(script string) report {
		id := r.sh(script, "--detach").line()
		return decode[report](r.capped("playpen", "logs", "-f", "--json", id).exits(0))
	}
	for script, want := range map[string]struct {
		outputs int
		limit   string
	}{
		"seq 10001 | xargs touch":             {10_000, "limit of 10000 outputs"},
		"truncate -s 4097M big; echo >little": {1, "limit of 4.0 GiB"},
	} {
		got := run(script)
		if got.State != "succeeded" || len(got.Outputs) != want.outputs || len(got.Skipped) != 1 ||
			!strings.Contains(got.Skipped[0].Reason, want.limit) {
			t.Errorf("%s: %s with %d outputs, and skipped %v", script, got.State, len(got.Outputs), got.Skipped)
		}
	}

	r.write("flood.sh", "echo head; head -c 300M /dev/zero; echo tail")
	p := r.capped("playpen", "run", "flood.sh").exits(125).says("limit of 64 MiB")
	got := decode[report](r.capped("playpen", "show", "--json", "last").exits(0))
	for limit, log := range map[int]string{64 << 20: p.stdout.String(), 1 << 20: got.Stdout} {
		if len(log) > limit || len(log) < limit-1000 || !strings.HasPrefix(log, "head\n") ||
			!strings.HasSuffix(log, "tail\n") || !got.Truncated {
			t.Errorf("a log of %d bytes, for a limit of %d", len(log), limit)
		}
	}
}

func TestStatedLimitsOfWhatIsFetchedAndSaid(t *testing.T) {
	t.Parallel()
	r, serve, m := cappedPair(t)
	s := r.home.Share()
	index := storage.Ref{Digest: storage.Digest{1}, Size: 256<<20 + 1}
	r.sparse(s.Blobs().Path(index.Digest), index.Size)
	bundle, pin, err := must(r.home.Keys().Signer(home.SigningKey))(t).Sign(job.Script{Name: "big", Program: job.Program{
		Index: index, Entry: job.Entry{Path: "s"}, Command: []string{"sh"}, Limits: job.Limits{TimeoutMS: 1000},
	}})
	check(t, err)
	check(t, s.Publish(t.Context(), share.Scripts, share.Name{Base: "big", Pin: pin}, bundle, index))
	r.capped("playpen-runner", "run", "big").exits(125).says("the index", "limit of 256 MiB")
	r.capped("playpen", "run", "--published", "big").exits(125).says("the index", "limit of 256 MiB")
	r.sparse(r.blobOf(string(bundle)), 8<<30)
	r.capped("playpen-runner", "run", "big").exits(125).says("limit of 1 MiB")

	session := must(must(r.login("laptop", m.key()))(t).NewSession())(t)
	to, from := must(session.StdinPipe())(t), must(session.StdoutPipe())(t)
	check(t, session.RequestSubsystem(wire.Subsystem))
	check(t, binary.Write(to, binary.BigEndian, [2]uint32{1<<20 + 1, 1 << 30}))
	_, _ = io.Copy(io.Discard, from)
	serve.says("laptop is cut off", "limit of 1 MiB")
	r.sh("echo ok").exits(0)
}

func TestStatedLimitOfTheQueue(t *testing.T) {
	t.Parallel()
	r, serve := served(t)
	r.sh("true", "--detach").exits(0)
	serve.stop()
	db := must(sql.Open("sqlite", r.home.Ledger()))(t)
	must(db.Exec(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n WHERE i < 9998)
		INSERT INTO runs (id, final, stored, record) SELECT printf('%016x', i), 0, 0, json_set(record, '$.id', printf('%016x', i)) FROM n, runs WHERE seq = 1`))(t)
	check(t, db.Close())
	r.capped("playpen-serve").says("serving the share")
	last := r.sh("true", "--detach").line()
	r.capped("playpen", "run", "--detach", r.write("s.sh", honest)).exits(125).says("limit of 10000 queued runs")
	r.playpen("cancel", last).exits(0)
	r.sh("true", "--detach").exits(0)
}

func TestStatedLimitsThatAreSettings(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.write(r.home.ConfigFile(), "")
	if c := must(r.home.Config())(t); c.MachineBudget.Bytes != 50<<30 || c.LostAfter.Duration != 5*time.Minute {
		t.Errorf("the defaults are %+v", c)
	}
	r, _, m := cappedPair(t, `machine_budget = "1M"`, `lost_after = "3s"`)
	got := decode[report](r.sh("truncate -s 3G f", "--json").exits(125))
	if len(got.Skipped) != 1 || !strings.Contains(got.Skipped[0].Reason, "machine_budget") {
		t.Errorf("%+v", got)
	}
	run := r.sh("echo started; sleep 600").shows("started")
	m.runner.kill()
	run.exits(125).says("3s", "lost_after")
}
