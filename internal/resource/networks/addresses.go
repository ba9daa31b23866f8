package networks

import (
	"cmp"
	"context"
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/wire/fault"
	"github.com/shoal-cluster/shoal/internal/wire/pace"
)

// releasePatience lets the view catch up with a container that has just given up its address.
const releasePatience = 2 * time.Second

// awaitAddresses refuses a start for which an overlay network has no address. A swarm leaves such
// a start unanswered for 20 s and then gives no cause, so that the node would be taken to hang.
func (s *Service) awaitAddresses(ctx context.Context, c *engine.Container, overlays []*engine.Resource) (err error) {
	if c.State.Running() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, releasePatience)
	defer cancel()
	pace.Until(ctx, attachPause, func() bool {
		for _, n := range overlays {
			if err = checkAddress(c, n, s.runningOn(n.Name)); err != nil {
				return false
			}
		}
		return true
	})
	return err
}

// checkAddress fails only if the address is sure to be lacking. So it leaves out the users on nodes
// that are down, and what the view does not show.
func checkAddress(c *engine.Container, n *engine.Resource, users []*engine.Container) error {
	own := endpointOf(c, n)
	if own.Get("IPAddress").Str != "" { // it was not stopped in order, and its settings may be the swarm's choice
		return nil
	}
	static := own.Get("IPAMConfig.IPv4Address").Str
	pool, size := automaticPool(n)
	if static == "" && (size == 0 || size > 2*(len(users)+1)) { // enough even if each has a node of its own
		return nil
	}
	nodes, taken := map[*engine.Engine]bool{c.Engine: true}, 0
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
		return fault.Forbidden("no available IPv4 addresses on this network's address pools: network %s gives out %s, to containers and their nodes. "+
			"Make it again with a larger --subnet or --ip-range, or give the container an --ip", n.Name, pool)
	}
	return nil
}

func endpointOf(c *engine.Container, n *engine.Resource) gjson.Result {
	endpoints := c.Listed("NetworkSettings.Networks")
	if endpoint := endpoints.Get(gjson.Escape(n.Name)); endpoint.Exists() {
		return endpoint
	}
	return endpoints.Get(n.ID)
}

// automaticPool returns the range of a network's automatic addresses, and how many it has. That is
// 0, for unknown, unless the network has just one subnet, of IPv4.
func automaticPool(n *engine.Resource) (pool netip.Prefix, size int) {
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
