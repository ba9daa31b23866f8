package doctor

import (
	"context"
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// overlayGossipPort is where engines tell each other of their overlay endpoints.
const overlayGossipPort = 7946

func (c Cluster) examineOverlay(ctx context.Context, found *findings) {
	healthy := c.Engines.Healthy()
	if c.Fabric == nil || len(healthy) == 0 {
		return
	}
	const remedy = "Overlay networks need live-restore off, no other swarm, " +
		"and TCP 2377, TCP and UDP 7946 and UDP 4789 open between the nodes."
	for _, e := range healthy {
		if trouble := c.Fabric.Problem(e); trouble != "" {
			found.add(overlay, e.Name(), remedy, "it is not in the overlay fabric: %s", trouble)
		}
	}
	members := slices.DeleteFunc(healthy, func(e *view.Engine) bool { return !c.Fabric.Carries(e) })
	if len(members) == 0 {
		return
	}
	if _, err := c.Fabric.Control(ctx); err != nil {
		found.add(overlay, "", "Bring back most of the nodes that `docker info` shows as its managers, "+
			"or wait for Shoal to replace them.", "%v", err)
	}
	if c.Agents == nil || len(members) < 2 {
		return
	}
	// Each member is probed by the next one, because a firewall may rightly keep the manager out.
	silent, _ := fanout.Map(members, view.Concurrency, func(e *view.Engine) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		prober := members[(slices.Index(members, e)+1)%len(members)]
		target := netip.AddrPortFrom(e.Status().IP, overlayGossipPort)
		answers, err := c.Agents.Probe(ctx, prober.ID, prober.Status().Addr, target.String())
		return err == nil && !answers, nil
	})
	for i, e := range members {
		if silent[i] {
			found.add(overlay, e.Name(), remedy, "other nodes get no answer from its TCP port %d, "+
				"so its containers' names and addresses do not spread", overlayGossipPort)
		}
	}
}
