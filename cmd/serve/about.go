package main

import (
	"playpen/internal/api"
	"playpen/internal/home"
	"playpen/internal/host"
	"playpen/internal/version"
)

// about returns the answer to `playpen doctor`.
func (s server) about(config home.HostConfig, l listeners, runs *host.Host) func() api.About {
	settings := s.home.Fingerprint(config)
	return func() api.About {
		return api.About{
			Release: version.String(), Settings: settings,
			Ports: [2]string{l.share.Addr().String(), l.bucket.Addr().String()}, Runners: runs.Runners(),
		}
	}
}
