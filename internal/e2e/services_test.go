//go:build linux && integration

package e2e

import (
	"testing"

	"playpen/internal/s3test"
)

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
		})
	}
}
