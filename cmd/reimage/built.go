package main

import (
	"playpen/internal/cli/home"
	"playpen/internal/host/fleet"
	"playpen/internal/host/ledger"
	"playpen/provisioning"
)

// recordBuilt tells the host that a runner which was restored from image remembers no run.
func recordBuilt(host home.Host, image provisioning.Image) error {
	return withFleet(host, func(f fleet.Fleet) error { return f.Ledger.Save(ledger.BuiltImage(image.Index.Digest)) })
}
