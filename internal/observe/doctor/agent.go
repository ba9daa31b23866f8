package doctor

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/observe/report"
)

const thisMachine = "this machine"

// Agent is a running agent, as seen from its own machine.
type Agent struct {
	Server *agent.Server
	Gossip *discovery.Gossip
	// Advertised is the address at which managers are told to dial it.
	Advertised netip.AddrPort
}

// Examine returns what keeps the agent's engine from serving its cluster.
func (a Agent) Examine(ctx context.Context) []report.Finding {
	var found findings
	if err := a.Server.ReachEngine(ctx); errors.Is(err, agent.ErrNotDocker) {
		found.add(engineDown, thisMachine, fixNotDocker, "%v", err)
	} else if err != nil {
		found.add(engineDown, thisMachine, fixEngine, "the agent cannot reach its engine: %v", err)
	}
	d := a.Gossip.Diagnose(ctx)
	found.addRefusal(d)
	reached := slices.ContainsFunc(d.Probes, func(p discovery.Probe) bool { return p.TCP == nil })
	switch {
	case errors.Is(d.Join, discovery.ErrWrongKey):
		found.add(token, thisMachine, fixToken, "it cannot join: %v", d.Join)
	case d.Join != nil:
		found.add(gossipTCP, thisMachine,
			"Check that the manager runs, that the join URL has its address, and that its gossip port is open for TCP.",
			"it cannot join: %v", d.Join)
	case a.Server.Contact() == agent.Unadmitted:
		found.add(token, thisMachine, fixToken,
			"the managers reach it but do not admit it, so its join token has been rotated away")
	case a.Server.Contact() == agent.InUse:
		for _, p := range d.Probes {
			if !p.Departed && (p.TCP == nil || p.UDP == nil) {
				found.addGossipPorts("the manager at "+p.Gossip.Addr().String(), p)
			}
		}
	case reached && !advertise.IsOwn(a.Advertised.Addr()):
		found.add(wrongAddress, thisMachine, fixAddress,
			"it advertises %s, which is not one of its addresses, and no manager has got through", a.Advertised.Addr())
	case reached:
		found.add(tlsPort, thisMachine,
			"Open that TCP port to the managers, or give --advertise an address that they can reach. "+
				"A node that was removed needs an empty --data-dir.",
			"it reaches a manager, but none has got through to it at %s", a.Advertised)
	case d.Refused == "":
		found.add(managers, thisMachine, "Start a manager.", "it is in gossip with no manager that answers")
	}
	return found.sorted()
}
