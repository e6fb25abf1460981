//go:build linux && integration

package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"playpen/storage/bucket"
	"playpen/test/s3test"
)

func (r *rig) embeds(id string) bool {
	_, err := os.Stat(filepath.Join(r.home.Bucket(), "runs", id))
	return err == nil
}

func TestTheWholeLoopOnRealServices(t *testing.T) {
	t.Parallel()
	for kind, start := range s3test.Kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			service := start(t)
			r := servedWith(t, service.Settings)
			// The embedded bucket does not listen on this address, so only the service can be reached.
			r.join("laptop").start("--host", r.proxyOn("127.0.0.2").address)
			id := decode[report](r.sh(outputScript+"; head -c 17000000 /dev/urandom > large", "--json").exits(0)).ID
			if r.opens(id); r.embeds(id) {
				t.Error("the run is in the embedded bucket")
			}
			r.doctor(0).finds("ok", "grants", "nothing else")

			switch kind {
			case "MinIO":
				oneKey := service.Settings
				oneKey.GrantKey.ID = ""
				r.useBucket(oneKey)
				r.doctor(1).finds("fault", "grants", "copy another object", "[grant]")
			case "Garage":
				service.Stop()
				run := r.sh(outputScript).says("cannot reach the bucket")
				r.doctor(1).finds("fault", "bucket", "cannot reach", "check that it is running")
				service.Start()
				run.exits(0)
				r.opens("last")

				service.Limit(1)
				run = r.sh(outputScript).says("quota")
				service.Limit(1 << 30)
				run.exits(0)
				r.opens("last")
			}
			r.collectsFrom(service, id)
		})
	}
}

// collectsFrom checks that gc removes from a service the runs that are old enough, such as id, and nothing else.
func (r *rig) collectsFrom(service *s3test.Server, id string) {
	r.useBucket(service.Settings)
	check(r.t, must(bucket.NewService(service.Settings))(r.t).Seal(r.t.Context(), id+"-copy", nil, []byte("mine")))
	held := service.Holds("")
	r.gc()
	r.gc("--older-than", "1d")
	planned := r.gc("--older-than", "0", "--dry-run")

	wrong := service.Settings
	wrong.Key.Secret = strings.Repeat("0", 64)
	r.useBucket(wrong)
	r.playpen("gc", "--older-than", "0").exits(1).says("cannot remove the results of run "+id, "credentials_file")
	r.useBucket(service.Settings)
	if r.opens(id); service.Holds("") != held {
		r.t.Errorf("%d of %d objects are left", service.Holds(""), held)
	}

	got := r.gc("--older-than", "0")
	if got.Runs != planned.Runs || got.Kept.Count != 0 || service.Holds("") != 1 || service.Holds(id+"-copy") != 1 {
		r.t.Errorf("it removed %+v, had planned %+v, and left %d objects", got, planned, service.Holds(""))
	}
	r.sh(outputScript).exits(0)
	r.playpen("reproduce", "last").exits(0)
}

func TestResultsOutliveAChangeOfBucket(t *testing.T) {
	t.Parallel()
	service := s3test.Garage(t)
	r, server := served(t)
	r.join("laptop").start()
	before := decode[report](r.sh(outputScript, "--json").exits(0)).ID
	server.stop()

	service.ViaHost = true
	r.useBucket(service.Settings)
	server = r.serve()
	after := decode[report](r.sh(outputScript, "--json").exits(0)).ID
	server.stop()
	if r.opens(after); r.embeds(after) || service.Holds(after) != 5 || service.Holds(before) != 0 {
		t.Errorf("the service holds %d objects of the new run", service.Holds(after))
	}
	if log := service.Log(); !strings.Contains(log, "/runs/"+after) || strings.Contains(log, "X-Amz-Signature") {
		t.Error("the service logs no requests, or a grant came to it in spite of via_host")
	}
	service.Stop()
	r.opens(before)
	r.playpen("get", after).exits(1).says("cannot reach the bucket " + service.Endpoint)

	for _, now := range []bucket.Settings{{}, s3test.Garage(t).Settings} {
		r.useBucket(now)
		r.opens(before)
		for _, verb := range []string{"get", "logs", "verify", "show"} {
			r.playpen(verb, after).exits(1).says("also stored results in "+service.Endpoint+"/playpen;", "[bucket]")
		}
		r.playpen("gc", "--older-than", "0", "--dry-run").exits(0).
			says("results in " + service.Endpoint + "/playpen are not deleted")
	}
}

func TestFailingBucketHoldsUpNoReset(t *testing.T) {
	t.Parallel()
	service := s3test.Garage(t)
	r := servedWith(t, service.Settings)
	m := r.resettable("--when", "every-run").boot()
	service.Limit(1)
	r.sh(outputScript).exits(0)
	m.called().wipe()
	if r.opens("last"); !r.embeds(r.show("last").ID) {
		t.Error("the run is not in the embedded bucket")
	}
}

func TestCaptureAndMCPWithAnOutsideBucket(t *testing.T) {
	t.Parallel()
	service := s3test.Garage(t)
	r := servedWith(t, service.Settings)
	r.issue("laptop", false)
	m, stick := r.issue("laptop", true)
	operator, disk := r.awaitCapture(), r.noisyDisk("disk.img", 1<<20)
	check(t, r.sendDisk(stick, disk))
	operator.exits(0)
	r.bucketHoldsNoCapture()
	if m.reimage("verify", "clean", disk).exits(0); service.Holds("") > 0 {
		t.Error("the disk went to the service")
	}

	r.join("other").start()
	p, stdin := r.mcpRunning(outputScript)
	p.shows("succeeded, exit code 0")
	id := r.show("last").ID
	fmt.Fprintf(stdin.(io.Writer),
		`{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"read_output","arguments":{"run":%q,"path":"f"}}}`+
			"\n", id)
	if p.shows(`kept\n`); r.embeds(id) {
		t.Error("the run is in the embedded bucket")
	}
}
