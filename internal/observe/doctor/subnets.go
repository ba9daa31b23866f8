package doctor

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/human"
)

// examineSubnets finds what is wrong with the pool from which bridge networks get their subnets.
func (c Cluster) examineSubnets(found *findings) {
	usage := c.Networks.PoolUsage()
	if 10*usage.Free <= usage.Size {
		var routed string
		if len(usage.Routed) > 0 {
			routed = fmt.Sprintf(", and routes of %s lead into it", view.Names(usage.Routed))
		}
		found.add(subnetPool, "", "Run `docker network prune`, or start the managers with a larger or another --subnet-pool.",
			"the pool for networks, %s, has %d of its %d subnets left%s", usage.Pool, usage.Free, usage.Size, routed)
	}
	for e, names := range usage.Clashes {
		found.add(subnetPool, e.Name(), "Remove each such network and make it again, which gives it another subnet.",
			"it has a route that overlaps the subnet of network %s, which therefore cannot come to it", human.List(names))
	}
	if c.Networks.SubnetPool.IsValid() { // The operator has chosen.
		return
	}
	ignored := slices.DeleteFunc(c.Engines.Healthy(), func(e *view.Engine) bool {
		return !slices.ContainsFunc(e.Status().AddressPools, func(pool netip.Prefix) bool { return pool.Addr().Is4() })
	})
	if len(ignored) > 0 {
		found.add(subnetPool, "", "Start the managers with --subnet-pool, and the range that networks should use.",
			"default-address-pools is set on %s, but networks that are made through Shoal get their subnets from %s",
			view.Names(ignored), usage.Pool)
	}
}
