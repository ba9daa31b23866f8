package networks

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
)

func TestChartAgreesWithTryingEachSubnet(t *testing.T) {
	random, pool := rand.New(rand.NewPCG(1, 2)), netip.MustParsePrefix("10.1.128.0/17")
	for range 1000 {
		c, used := newChart(pool), []netip.Prefix{{}, netip.MustParsePrefix("fd00::/8")}
		for range random.IntN(20) {
			addr := netip.AddrFrom4([4]byte{10, byte(random.IntN(3)), byte(random.IntN(256)), byte(random.IntN(256))})
			used = append(used, netip.PrefixFrom(addr, 15+random.IntN(18)))
		}
		for _, r := range used {
			c.mark(r)
		}
		var free []netip.Prefix
		for third := 128; third < 256; third += 4 {
			subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 1, byte(third), 0}), subnetBits)
			if !slices.ContainsFunc(used, subnet.Overlaps) {
				free = append(free, subnet)
			}
		}
		if first, found := c.firstFree(); c.free() != len(free) || found != (len(free) > 0) || found && first != free[0] {
			t.Fatalf("with %v taken, %d are free from %s, want %v", used, c.free(), first, free)
		}
	}
}
