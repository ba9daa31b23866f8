package doctor

import (
	"context"
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/view/roster"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// overlayGossipPort is where engines tell each other of their overlay endpoints.
const overlayGossipPort = 7946

func (c Cluster) examineOverlay(ctx context.Context, found *findings) {
	healthy := c.Engines.Healthy()
	if c.Fabric == nil || len(healthy) == 0 {
		return
	}
	const mend = "Overlay networks need live-restore off, no other swarm, and TCP 2377, TCP and UDP 7946 and UDP 4789 open between the nodes."
	for _, e := range healthy {
		if trouble := c.Fabric.Trouble(e); trouble != "" {
			found.add(overlay, e.Name(), mend, "it is not in the overlay fabric: %s", trouble)
		}
	}
	members := slices.DeleteFunc(healthy, func(e *engine.Engine) bool { return !c.Fabric.Carries(e) })
	if len(members) == 0 {
		return
	}
	if _, err := c.Fabric.Control(ctx); err != nil {
		found.add(overlay, "", "Bring back most of the nodes that `docker info` shows as its managers, or wait for Shoal to replace them.", "%v", err)
	}
	for _, e := range c.unheard(ctx, members) {
		found.add(overlay, e.Name(), mend, "other nodes get no answer from its TCP port %d, so its containers' names and addresses do not spread", overlayGossipPort)
	}
}

// unheard returns the members whose overlay port does not answer one other member.
// The manager cannot try for itself, as a firewall may rightly keep it out.
func (c Cluster) unheard(ctx context.Context, members []*engine.Engine) (unheard []*engine.Engine) {
	if c.Agents == nil || len(members) < 2 {
		return nil
	}
	witnesses := map[*engine.Engine]*engine.Engine{}
	for i, e := range members {
		witnesses[e] = members[(i+1)%len(members)]
	}
	silent, _ := fanout.Map(members, roster.Concurrency, func(e *engine.Engine) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		witness := witnesses[e]
		answers, err := c.Agents.Probe(ctx, witness.ID, witness.Status().Addr, netip.AddrPortFrom(e.Status().IP, overlayGossipPort).String())
		return err == nil && !answers, nil
	})
	for i, e := range members {
		if silent[i] {
			unheard = append(unheard, e)
		}
	}
	return unheard
}
