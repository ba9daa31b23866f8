package networks

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// releaseTimeout is how long the view gets to show that a container has just released its address.
const releaseTimeout = 2 * time.Second

// awaitAddresses refuses a start if one of the overlay networks has no address for the container. A swarm would
// leave that start unanswered for 20 s and then give no cause, and the node would seem to hang.
func (x *index) awaitAddresses(ctx context.Context, c *view.Container, overlays []*view.Resource) (err error) {
	if c.State.Running() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	pace.Until(ctx, attachPause, func() bool {
		for _, n := range overlays {
			if err = checkAddress(c, n, x.runningOn(n.Name)); err != nil {
				return false
			}
		}
		return true
	})
	return err
}

// checkAddress fails only if it is certain that no address is available. It therefore does not count containers on
// unhealthy nodes, or any that the view does not show.
func checkAddress(c *view.Container, n *view.Resource, users []*view.Container) error {
	own := endpointOf(c, n)
	// After an unclean stop, the settings may hold an address that the swarm chose, and not the user.
	if own.Get("IPAddress").Str != "" {
		return nil
	}
	static := own.Get("IPAMConfig.IPv4Address").Str
	pool, size := automaticPool(n)
	// There are enough addresses even if every container is on a node of its own, which takes one too.
	if static == "" && (size == 0 || size > 2*(len(users)+1)) {
		return nil
	}
	nodes, taken := map[*view.Engine]bool{c.Engine: true}, 0
	for _, user := range users {
		address, err := netip.ParseAddr(endpointOf(user, n).Get("IPAddress").Str)
		if err != nil || user.ID == c.ID || !user.Engine.Healthy() {
			continue
		}
		if address.String() == static {
			return fault.Forbidden("Address already in use: container %s has %s on network %s", user.Name, static, n.Name)
		}
		if nodes[user.Engine] = true; pool.Contains(address) {
			taken++
		}
	}
	if static == "" && taken+len(nodes) >= size {
		return fault.Forbidden("no available IPv4 addresses on this network's address pools: "+
			"network %s gives out %s, to containers and their nodes. "+
			"Make it again with a larger --subnet or --ip-range, or give the container an --ip", n.Name, pool)
	}
	return nil
}

func endpointOf(c *view.Container, n *view.Resource) gjson.Result {
	endpoints := c.Listed("NetworkSettings.Networks")
	if endpoint := endpoints.Get(gjson.Escape(n.Name)); endpoint.Exists() {
		return endpoint
	}
	return endpoints.Get(n.ID)
}

// automaticPool returns the range from which a network assigns addresses, and how many it can assign. The size is
// 0, for unknown, unless the network has exactly one subnet and that is IPv4.
func automaticPool(n *view.Resource) (pool netip.Prefix, size int) {
	configs := gjson.Get(n.Summary, "IPAM.Config").Array()
	if len(configs) != 1 {
		return pool, 0
	}
	subnet, _ := netip.ParsePrefix(configs[0].Get("Subnet").Str)
	pool, _ = netip.ParsePrefix(cmp.Or(configs[0].Get("IPRange").Str, subnet.String()))
	if !subnet.Addr().Is4() || !pool.Addr().Is4() {
		return pool, 0
	}
	first := subnet.Masked().Addr()
	last := first.As4()
	binary.BigEndian.PutUint32(last[:], binary.BigEndian.Uint32(last[:])|^uint32(0)>>subnet.Bits())
	gateway, _ := netip.ParseAddr(configs[0].Get("Gateway").Str)
	size = 1 << (32 - pool.Bits())
	for _, reserved := range []netip.Addr{first, netip.AddrFrom4(last), gateway} {
		if pool.Contains(reserved) {
			size--
		}
	}
	return pool, max(size, 0)
}
