package networks

import (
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
