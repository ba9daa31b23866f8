package doctor

import (
	"context"
	"errors"
	"net"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/wire/fanout"
)

// reach is the result of calling a member's agent.
type reach int

const (
	absent reach = iota // it is down, or was not called
	answers
	explained // it cannot be reached, and a finding says why
)

// examineMembers tries each member's ports, and returns the outcomes by ID.
func (c Cluster) examineMembers(ctx context.Context, found *findings) map[string]reach {
	if c.Gossip == nil {
		return nil
	}
	d := c.Gossip.Diagnose(ctx)
	found.addRefusal(d)
	if d.Join != nil {
		found.add(gossipTCP, "", "Check that the other managers run, and that their gossip port is open for TCP.",
			"this manager cannot join the others: %v", d.Join)
	}
	callErrs, _ := fanout.Map(d.Probes, view.Concurrency, func(p discovery.Probe) (callErr, _ error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		_, callErr = c.Agents.Introduce(ctx, p.ID, p.Addr, "")
		return callErr, nil
	})
	reached := map[string]reach{c.Store.Raft.ID(): answers}
	for i, p := range d.Probes {
		if !c.Store.Nodes.Removed(p.ID) {
			reached[p.ID] = max(reached[p.ID], c.examineMember(found, p, callErrs[i]))
		}
	}
	return reached
}

// examineMember diagnoses a member from its gossip probe, and from the error of a call to its TLS port.
func (c Cluster) examineMember(found *findings, p discovery.Probe, callErr error) reach {
	name := c.nameOf(p.ID, p.Addr)
	silent := callErr != nil && p.TCP != nil && p.UDP != nil
	switch {
	case p.Twin:
		found.add(clone, name,
			"Stop the copy, delete its data folder and start it again. Leave the folder out of machine images.",
			"the member at %s started with this node's key, so its data folder is a copy", p.Gossip.Addr())
		return absent
	case silent && p.Departed && (name != p.Addr || c.Agents.HasAnswered(p.Addr)): // it is merely down
		return absent
	case silent:
		found.add(wrongAddress, name, fixAddress, "it joined gossip with the address %s, where none of its ports answers",
			p.Gossip.Addr())
		return explained
	case errors.Is(callErr, agent.ErrProtocol):
		found.add(protocol, name, "Upgrade the older of the two.", "%v", callErr)
	case callErr != nil && (errors.As(callErr, new(*net.OpError)) || errors.Is(callErr, context.DeadlineExceeded)):
		found.add(tlsPort, name, "Open that TCP port (--tls-port) to the managers.", "%v", callErr)
	case callErr != nil:
		found.add(tlsPort, name, "Read its log, and run `shoal doctor` there.", "%v", callErr)
	}
	found.addGossipPorts(name, p)
	if callErr != nil {
		return explained
	}
	return answers
}
