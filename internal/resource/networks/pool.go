package networks

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view"
)

// subnetBits is the length of the subnets that Shoal chooses. One has about as many addresses as a bridge has
// ports.
const subnetBits = 22

// DefaultPool has 1,024 subnets. It is a private range, as programs in containers expect, and is clear of the
// defaults of Docker, the overlay fabric, Podman, Kubernetes and the usual routers, VPNs and clouds.
var DefaultPool = netip.MustParsePrefix("10.48.0.0/12")

// defaultSpare is a part of the ranges that engines choose from by default, and one that they come to late.
var defaultSpare = netip.MustParsePrefix("172.24.0.0/14")

// sparePools returns where to look once routes cover the pool: in the ranges that e itself would choose from. Left to
// the engines, networks on different nodes would get the same subnets, and would have to change them in a move.
func sparePools(e *view.Engine) (pools []netip.Prefix) {
	own := e.Status().AddressPools
	if !slices.ContainsFunc(own, isIPv4) {
		return []netip.Prefix{defaultSpare}
	}
	for _, pool := range own {
		if usable, err := ParsePool(pool.String()); err == nil {
			pools = append(pools, usable)
		}
	}
	return pools
}

// unroutable has the ranges in which a bridge does not work.
var unroutable = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("127.0.0.0/8"),
	netip.MustParsePrefix("169.254.0.0/16"), netip.MustParsePrefix("224.0.0.0/4"),
}

// ParsePool reads the range from which bridge networks get their subnets.
func ParsePool(text string) (netip.Prefix, error) {
	const widest = 8
	pool, err := netip.ParsePrefix(text)
	switch {
	case err != nil || !pool.Addr().Is4():
		return pool, fmt.Errorf("%q is not an IPv4 range, such as %s", text, DefaultPool)
	case pool.Bits() < widest || pool.Bits() > subnetBits:
		return pool, fmt.Errorf("%s must be from a /%d to a /%d, the size of one network", pool, widest, subnetBits)
	case pool != pool.Masked():
		return pool, fmt.Errorf("%s is not the start of its range, which is %s", pool, pool.Masked())
	case slices.ContainsFunc(unroutable, pool.Overlaps):
		return pool, fmt.Errorf("%s has loopback, link-local, multicast or unspecified addresses", pool)
	}
	return pool, nil
}

// A chart marks the subnets of a pool that are taken.
type chart struct {
	pool  netip.Prefix
	taken []bool
}

func newChart(pool netip.Prefix) chart {
	return chart{pool, make([]bool, 1<<(subnetBits-pool.Bits()))}
}

// mark takes every subnet that overlaps a range.
func (c chart) mark(used netip.Prefix) {
	if !used.Overlaps(c.pool) {
		return
	}
	if used.Bits() < c.pool.Bits() {
		used = c.pool
	}
	first := int((number(used.Masked().Addr()) - number(c.pool.Addr())) >> (32 - subnetBits))
	for i := range 1 << max(subnetBits-used.Bits(), 0) {
		c.taken[first+i] = true
	}
}

func (c chart) firstFree() (subnet netip.Prefix, found bool) {
	i := slices.Index(c.taken, false)
	if i < 0 {
		return subnet, false
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], number(c.pool.Addr())+uint32(i)<<(32-subnetBits))
	return netip.PrefixFrom(netip.AddrFrom4(octets), subnetBits), true
}

func (c chart) free() (count int) {
	for _, taken := range c.taken {
		if !taken {
			count++
		}
	}
	return count
}

func number(addr netip.Addr) uint32 { return binary.BigEndian.Uint32(addr.AsSlice()) }

func (s *Service) pool() netip.Prefix { return cmp.Or(s.SubnetPool, DefaultPool) }
