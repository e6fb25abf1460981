package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"playpen/internal/cli/home"
	"playpen/storage/bucket"
)

const bucketTimeout = 2 * time.Minute

func (d *doctor) checkBucket(ctx context.Context, config home.HostConfig) {
	settings, err := d.Home.OutsideBucket(config)
	var outside *bucket.Service
	if err == nil {
		outside, err = bucket.NewService(bucket.Settings(settings))
	}
	if !d.passes("bucket", err, "correct [bucket] in "+d.Home.ConfigFile()) {
		return
	}
	ctx, cancel := context.WithTimeoutCause(ctx, bucketTimeout, errors.New("it does not answer"))
	defer cancel()
	if outside == nil {
		if excess, ok := d.probeEmbeddedBucket(ctx); ok {
			d.ok("bucket", "the embedded bucket can store, read and remove an object")
			d.judgeGrants(excess, settings)
		}
		return
	}

	const fix = "check that the service is healthy"
	excess, err := outside.Probe(ctx)
	onlyGrantsFail := errors.As(err, new(*bucket.GrantError))
	if !onlyGrantsFail && !d.passes("bucket", err, fix) {
		return
	}
	d.ok("bucket", "%s can store, read and remove an object", outside)
	if config.Bucket.Exposed() {
		d.add(warning, "bucket", "give the service a certificate, and start its endpoint with https://",
			"results cross the network unencrypted on their way to %s", outside)
	}
	if !d.passes("grants", err, fix) {
		return
	}
	if settings.ViaHost {
		// The grants that machines get are those of the embedded bucket.
		embeddedExcess, ok := d.probeEmbeddedBucket(ctx)
		if !ok {
			return
		}
		excess = append(excess, embeddedExcess...)
	}
	d.judgeGrants(excess, settings)
}

func (d *doctor) probeEmbeddedBucket(ctx context.Context) (excess []string, ok bool) {
	excess, err := bucket.Dir(d.Home.Bucket()).Probe(ctx)
	return excess, d.passes("bucket", err, "check that "+d.Home.Bucket()+" is yours to write, and its disk has room")
}

func (d *doctor) judgeGrants(excess []string, settings home.OutsideBucket) {
	const relay = "set via_host = true under [bucket], so that no machine gets one of its grants"
	const tooMuch = "a grant can do more than write its own bytes: it can %s"
	can := strings.Join(excess, ", ")
	switch {
	case len(excess) == 0 && settings.ViaHost:
		d.ok("grants", "machines upload to the host, whose grant can write its own bytes and nothing else that was tried")
	case len(excess) == 0:
		d.ok("grants", "a grant can write its own bytes, and nothing else that was tried")
	case slices.ContainsFunc(excess, bucket.NeedsNoGrant):
		d.add(faulty, "grants", "turn off anonymous access to the bucket", "the bucket is open: a machine can %s", can)
	case settings.GrantKey.ID == "":
		d.add(faulty, "grants",
			"add a key that can only put to the credentials_file, under [grant] "+
				"(docs/reference/buckets.md has the policy), or "+relay,
			tooMuch, can)
	default:
		d.add(faulty, "grants", "leave the key under [grant] only the right to put objects, or "+relay, tooMuch, can)
	}
}
