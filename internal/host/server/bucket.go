package server

import (
	"net"

	"playpen/internal/cli/home"
	"playpen/internal/host/capture"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/wire"
	"playpen/storage/bucket"
)

// openBuckets puts the buckets into o, and returns the embedded one, which is to
// be served at port. That one also takes captures, since they end up on this disk anyway.
func (s Server) openBuckets(config home.HostConfig, port net.Listener, o *scheduler.Options) (*bucket.Server, error) {
	embedded, err := bucket.NewServer(bucket.Dir(s.Home.Bucket()))
	if err != nil {
		return nil, err
	}
	o.Bucket, o.Embedded = embedded, embedded
	o.BucketRoute = wire.Bucket{Host: bucket.Host, Port: ownAddress(port).Port, Certificate: embedded.Certificate()}
	if err := embedded.DropAll(capture.Prefix); err != nil {
		return nil, err
	}
	settings, err := s.Home.OutsideBucket(config)
	if err != nil {
		return nil, err
	}
	outside, err := bucket.NewService(bucket.Settings(settings))
	if outside == nil || err != nil {
		return embedded, err
	}
	s.Logf("results go to the bucket %s", outside)
	o.BucketRoute.Authority = settings.Authority
	o.Bucket, err = bucket.NewForwarder(embedded, outside, s.Logf)
	return embedded, err
}
