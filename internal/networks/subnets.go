package networks

import (
	"cmp"
	"net/netip"

	apinetwork "github.com/docker/docker/api/types/network"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/fault"
	"github.com/shoal-cluster/shoal/internal/limit"
)

// checkSubnets refuses an overlay network whose subnet is taken on any node. A swarm knows
// nothing of the nodes' own networks, and a container could not be on both.
func (s *Service) checkSubnets(ipam *apinetwork.IPAM) error {
	if ipam == nil {
		return nil
	}
	if err := limit.Check("subnets", len(ipam.Config), limit.Subnets); err != nil {
		return err
	}
	for _, config := range ipam.Config {
		wanted, err := netip.ParsePrefix(config.Subnet)
		if err != nil { // which is for the engine to put into words
			continue
		}
		for _, e := range s.Engines.Healthy() {
			for _, n := range e.AllNetworks() {
				if !s.isGone(n) && overlaps(n, wanted) {
					return fault.Forbidden("invalid pool request: Pool overlaps with other one on this address space: that of network %s on node %s", n.Name, e.Name())
				}
			}
		}
	}
	return nil
}

func overlaps(n *engine.Resource, wanted netip.Prefix) bool {
	for _, subnet := range gjson.Get(n.Summary, "IPAM.Config.#.Subnet").Array() {
		if taken, err := netip.ParsePrefix(subnet.Str); err == nil && taken.Overlaps(wanted) {
			return true
		}
	}
	return false
}

// leaveRoomBelow has a swarm take its automatic addresses from the upper half of each subnet.
// It gives one to every node as well, so those that are free for --ip could not be foreseen.
func leaveRoomBelow(ipam *apinetwork.IPAM) {
	const smallestSplit = 28 // bits, below which half a subnet is too little for nodes and containers
	if ipam.Driver != "" && ipam.Driver != "default" {
		return
	}
	for i, config := range ipam.Config {
		subnet, err := netip.ParsePrefix(config.Subnet)
		if err != nil || !subnet.Addr().Is4() || subnet.Bits() > smallestSplit || config.IPRange != "" {
			continue
		}
		first := subnet.Masked().Addr()
		middle := first.As4()
		middle[subnet.Bits()/8] |= 0x80 >> (subnet.Bits() % 8)
		ipam.Config[i].IPRange = netip.PrefixFrom(netip.AddrFrom4(middle), subnet.Bits()+1).String()
		ipam.Config[i].Gateway = cmp.Or(config.Gateway, first.Next().String()) // which would come from the range too
	}
}
