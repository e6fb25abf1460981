package main

import (
	"context"
	"os"
	"sync"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/host"
	"playpen/internal/host/api"
	"playpen/internal/host/fleet"
	"playpen/internal/host/gateway"
	"playpen/internal/host/ledger"
	"playpen/internal/protocol/wire"
)

// linger is how long a server that was started on demand waits for another run.
const linger = 30 * time.Second

type server struct {
	home     home.Host
	onDemand bool
	logf     func(format string, args ...any)
}

// run wires the parts together and serves until ctx ends.
func (s server) run(ctx context.Context) error {
	config, err := s.home.Config()
	if err != nil {
		return err
	}
	lock, err := s.lock(ctx)
	if lock == nil {
		return err
	}
	defer lock.Close()
	l, err := s.listen(config)
	if err != nil {
		return err
	}
	defer l.close()

	options := host.Options{
		Share: s.home.Share(), Spool: s.home.Spool(), LocalOnly: s.onDemand, Logf: s.logf,
		LostAfter: config.LostAfter.Duration, MachineBudget: config.MachineBudget.Bytes, WorkspaceIdle: config.WorkspaceIdle.Duration,
		CheckSpace: func() error { return s.home.CheckSpace(config.MinFree.Bytes) },
	}
	if options.Trusted, err = s.home.PublicKey(home.SigningKey); err != nil {
		return err
	}
	if options.Receipts, err = s.home.Signer(home.ReceiptKey); err != nil {
		return err
	}
	hostKey, err := s.home.SSHKey()
	if err != nil {
		return err
	}
	if options.Ledger, err = ledger.OpenIn(s.home); err != nil {
		return err
	}
	defer options.Ledger.Close()
	results, err := s.openBuckets(config, l.bucket, &options)
	if err != nil {
		return err
	}
	captures := &host.Captures{Bucket: results, BucketRoute: options.BucketRoute, Budget: options.MachineBudget, Logf: s.logf}
	members := fleet.Fleet{Ledger: options.Ledger}
	card := wire.Card{Endpoints: []string{ownAddress(l.share).String()}, HostKey: hostKey.PublicKey(), Signer: options.Trusted}
	options.RunLocal = func(ctx context.Context) error { return s.runLocal(ctx, members, card) }
	// The gateway needs the host, and the host's drivers the gateway.
	share := gateway.New(gateway.Options{HostKey: hostKey, Fleet: members, Share: s.home.Share(), Sticks: captures, Trusted: options.Trusted, Logf: s.logf})
	resets := &drivers{server: s, fleet: members, card: card, share: ownAddress(l.share), bucket: ownAddress(l.bucket), prune: share.Prune}
	resets.sweepPools()
	options.Drive, options.Disconnect = resets.drive, share.Disconnect
	runs, err := host.New(options)
	if err != nil {
		return err
	}
	share.Runs = runs

	// The servers outlast the host's own work, so that the local runner can say goodbye.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stopServing()
	defer runs.Close()
	defer stop()

	socket := &api.Server{Runs: runs, Places: runs, Captures: captures, Ledger: options.Ledger, Reload: func() error {
		share.Prune()
		defer resets.sweepPools()
		return runs.Prune()
	}}
	socket.About = s.about(config, l, runs)
	if s.onDemand {
		stopAfter := func(idle time.Duration) {
			runs.StopWhenIdle(ctx, idle)
			stop()
		}
		socket.StepAside = func() { go stopAfter(0) }
		go stopAfter(linger)
	}
	failed := make(chan error, 1)
	wg.Go(func() { share.Serve(serving, l.share) })
	wg.Go(func() { failed <- results.Serve(serving, l.bucket) })
	wg.Go(func() { socket.Serve(ctx, l.socket) })
	s.logf("serving the share on %s (SSH) and the bucket on %s (HTTPS)", l.share.Addr(), l.bucket.Addr())
	if s.onDemand {
		os.Stdout.Close()
	}
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}
