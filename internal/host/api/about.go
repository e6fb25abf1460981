package api

import (
	"context"

	"playpen/internal/protocol/wire"
	"playpen/storage"
)

const opAbout wire.Op = "about"

// About is what `playpen doctor` asks of a running playpen-serve.
type About struct {
	Release string `json:"release"`
	// Settings is the fingerprint of those that it started with.
	Settings storage.Digest `json:"settings"`
	// Ports are the addresses of the share and of the embedded bucket.
	Ports   [2]string             `json:"ports"`
	Runners map[string]wire.About `json:"runners"`
}

// About asks the server about itself and its runners.
func (s Socket) About(ctx context.Context) (about About, err error) {
	err = s.call(ctx, message(opAbout, "", request{}), &about)
	return about, err
}
