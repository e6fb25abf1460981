// Package server is playpen-serve: it wires the parts of the host together, and opens their ports.
// All of those parts treat everything that a machine sends as hostile.
package server

import (
	"context"
	"sync"
	"time"

	"playpen/internal/cli/home"
	"playpen/internal/cli/unixsocket"
	"playpen/internal/host/api"
	"playpen/internal/host/capture"
	"playpen/internal/host/gateway"
	"playpen/internal/host/ledger"
	"playpen/internal/host/rescuers"
	"playpen/internal/host/scheduler"
	"playpen/internal/protocol/hostapi"
	"playpen/internal/protocol/version"
	"playpen/internal/protocol/wire"
	"playpen/provisioning/drivers"
)

// idleTimeout is how long a server that was started on demand waits for another run.
const idleTimeout = 30 * time.Second

// A Server serves one host's folder.
type Server struct {
	Home home.Host
	// OnDemand is for the server that `playpen run --local` starts. It serves only the local
	// runner, on ports of the system's choosing, until it has been idle for a while.
	OnDemand bool
	// Other reaches any server that already runs for Home.
	Other Other
	// Ready is called once the server takes connections.
	Ready func()
	Logf  func(format string, args ...any)
}

// Run serves until ctx ends.
func (s Server) Run(ctx context.Context) error {
	config, err := s.Home.Config()
	if err != nil {
		return err
	}
	lock, err := s.lock(ctx)
	if lock == nil {
		return err
	}
	defer lock.Close()
	sharePort, bucketPort, err := s.listen(config)
	if err != nil {
		return err
	}
	defer sharePort.Close()
	defer bucketPort.Close()
	commands, err := unixsocket.Listen(s.Home.Socket())
	if err != nil {
		return err
	}
	defer commands.Close()

	options := scheduler.Options{
		Share: s.Home.Share(), Spool: s.Home.Spool(), LocalOnly: s.OnDemand, Logf: s.Logf,
		LostAfter: config.LostAfter.Duration, MachineBudget: config.MachineBudget.Bytes,
		WorkspaceIdle: config.WorkspaceIdle.Duration,
		CheckSpace:    func() error { return s.Home.CheckSpace(config.MinFree.Bytes) },
	}
	if options.Trusted, err = s.Home.Keys().PublicKey(home.SigningKey); err != nil {
		return err
	}
	if options.Receipts, err = s.Home.Keys().Signer(home.ReceiptKey); err != nil {
		return err
	}
	hostKey, err := s.Home.Keys().SSHKey()
	if err != nil {
		return err
	}
	if options.Relay, err = newRelay(hostKey, config, sharePort, bucketPort); err != nil {
		return err
	}
	options.IsFenced = func(p ledger.Plan) bool { return p.Fenced || drivers.IsFencedPool(p.Driver, p.Settings) }
	if options.Ledger, err = ledger.OpenIn(s.Home); err != nil {
		return err
	}
	defer options.Ledger.Close()
	results, err := s.openBuckets(config, bucketPort, &options)
	if err != nil {
		return err
	}
	captures := &capture.Captures{Bucket: results, Budget: options.MachineBudget, Logf: s.Logf}
	endpoint := ownAddress(sharePort).String()
	card := wire.Card{Endpoints: []string{endpoint}, HostKey: hostKey.PublicKey(), Signer: options.Trusted}
	options.RunLocal = func(ctx context.Context) error { return s.runLocal(ctx, options.Ledger, card) }
	// The gateway needs the host, and the host's drivers the gateway.
	share := gateway.New(gateway.Options{
		HostKey: hostKey, Ledger: options.Ledger, Share: s.Home.Share(), Trusted: options.Trusted, Logf: s.Logf,
	})
	resets := resetter{
		home: s.Home, config: config, ledger: options.Ledger, card: card, logf: s.Logf,
		share: ownAddress(sharePort), bucket: ownAddress(bucketPort), gateway: share,
	}
	resets.sweep()
	options.Drive, options.Disconnect = resets.drive, share.Disconnect
	runs, err := scheduler.New(options)
	if err != nil {
		return err
	}
	share.Runs = runs
	share.Rescuers = &rescuers.Server{
		Captures: captures, Resets: runs.Machines(), BucketRoute: options.BucketRoute, Logf: s.Logf,
	}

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
		defer resets.sweep()
		return runs.Prune()
	}}
	settings := s.Home.Fingerprint(config)
	socket.About = func() hostapi.About {
		return hostapi.About{
			Release: version.String(), Settings: settings,
			Ports: [2]string{sharePort.Addr().String(), bucketPort.Addr().String()}, Runners: runs.Runners(),
		}
	}
	if s.OnDemand {
		stopAfter := func(idle time.Duration) {
			runs.StopWhenIdle(ctx, idle)
			stop()
		}
		socket.StepAside = func() { go stopAfter(0) }
		go stopAfter(idleTimeout)
	}
	failed := make(chan error, 1)
	wg.Go(func() { share.Serve(serving, sharePort) })
	wg.Go(func() { failed <- results.Serve(serving, bucketPort) })
	wg.Go(func() { socket.Serve(ctx, commands) })
	s.Logf("serving the share on %s (SSH) and the bucket on %s (HTTPS)", sharePort.Addr(), bucketPort.Addr())
	s.Ready()
	select {
	case <-ctx.Done():
		return nil
	case err := <-failed:
		return err
	}
}
