package main

import (
	"playpen/internal/cli/home"
	"playpen/internal/host"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/version"
)

// about returns the answer to `playpen doctor`.
func (s server) about(config home.HostConfig, l listeners, runs *host.Host) func() hostapi.About {
	settings := s.home.Fingerprint(config)
	return func() hostapi.About {
		return hostapi.About{
			Release: version.String(), Settings: settings,
			Ports: [2]string{l.share.Addr().String(), l.bucket.Addr().String()}, Runners: runs.Runners(),
		}
	}
}
