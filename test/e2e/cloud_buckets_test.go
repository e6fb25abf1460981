//go:build linux && integration

package e2e

import (
	"testing"

	"playpen/test/s3test"
)

func TestMachinesUploadToAServiceThatTakesOneChecksum(t *testing.T) {
	t.Parallel()
	r := servedWith(t, s3test.MinIO(t).Behind(s3test.TwoChecksums))
	// The embedded bucket does not listen on this address, so only the service can be reached.
	r.join("laptop").start("--host", r.proxyOn("127.0.0.2").address)
	r.sh(outputScript).exits(0)
	r.opens("last")
	r.doctor(0).finds("ok", "grants", "nothing else")
}

func TestAServiceWithNoExactGrantIsUsedThroughTheHost(t *testing.T) {
	t.Parallel()
	service := s3test.MinIO(t)
	service.KeepVersions()
	settings := service.Behind(s3test.ConditionalPut)
	r := newRig(t)
	r.init()
	r.useBucket(settings)
	r.serve().says("machines upload to this host", "If-None-Match")
	r.join("laptop").start()
	id := decode[report](r.sh(outputScript, "--json").exits(0)).ID
	r.opens(id)
	if r.embeds(id) || service.Holds(id) == 0 {
		t.Error("the run did not move on to the service")
	}
	r.doctor(1).
		finds("ok", "bucket", settings.Endpoint).
		finds("fault", "grants", "If-None-Match", "keeps every version", "via_host = true")

	settings.ViaHost = true
	r.useBucket(settings)
	r.doctor(0).finds("ok", "grants", "upload to the host")
}

func TestDoctorViaHostChecksTheBucketThatMachinesUse(t *testing.T) {
	t.Parallel()
	settings := s3test.Garage(t).Settings
	settings.ViaHost = true
	r := newRig(t)
	r.init()
	r.useBucket(settings)
	r.write(r.home.Bucket(), "not a folder")
	r.doctor(1).finds("ok", "bucket", settings.Endpoint).finds("fault", "bucket", r.home.Bucket())
}
