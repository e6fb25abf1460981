package reach

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"
)

// hostLookUp returns a function that gives the IP addresses behind the host's HOST:PORT
// addresses, less those that only other machines know. Most hosts have a .local name, and
// where nobody answers for it a resolver waits for seconds, so that is asked for once, briefly.
func hostLookUp(hosts []string, resolve resolver) func(context.Context) []netip.Addr {
	lookUp := func(ctx context.Context, local bool) (all []netip.Addr) {
		for _, address := range hosts {
			host, _, _ := net.SplitHostPort(address)
			isLocal := strings.HasSuffix(host, ".local") && strings.Count(host, ".") == 1
			if isLocal == local {
				found, _ := resolve(ctx, host)
				all = append(all, found...)
			}
		}
		return all
	}
	nearby := sync.OnceValue(func() []netip.Addr {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		return lookUp(ctx, true)
	})
	return func(ctx context.Context) []netip.Addr { return append(lookUp(ctx, false), nearby()...) }
}
