package reach

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
)

func TestTheHostsLocalNameIsAskedForOnce(t *testing.T) {
	asked := map[string]int{}
	hosts := []string{"desk.local:7022", "desk.test:7022"}
	ofHost := hostLookUp(hosts, func(ctx context.Context, name string) ([]netip.Addr, error) {
		if _, bounded := ctx.Deadline(); bounded != (name == "desk.local") {
			t.Errorf("the look-up of %s has a deadline of its own: %t", name, bounded)
		}
		asked[name]++
		return []netip.Addr{netip.AddrFrom4([4]byte{203, 0, 113, byte(len(name))})}, nil
	})
	ofHost(context.Background())
	got := fmt.Sprint(ofHost(context.Background()), asked)
	if got != "[203.0.113.9 203.0.113.10] map[desk.local:1 desk.test:2]" {
		t.Error(got)
	}
}
