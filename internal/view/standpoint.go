package view

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/view/present"
)

// A Standpoint is where a client stands, which decides what it is shown of addresses. The zero value is a client
// on no node, which reaches published ports only at the nodes' own addresses.
type Standpoint struct {
	host    map[*Engine]bool
	subnets func() []netip.Prefix
	answers func(*Container, present.Port) bool
}

// NewStandpoint returns the standpoint of a client on the host of some engines, or in a container there. Answers
// reports whether a published port leads to a container at the address by which the client reached Shoal.
func NewStandpoint(host []*Engine, answers func(*Container, present.Port) bool) Standpoint {
	s := Standpoint{host: map[*Engine]bool{}, answers: answers}
	for _, e := range host {
		s.host[e] = true
	}
	s.subnets = sync.OnceValue(func() (subnets []netip.Prefix) {
		for _, e := range host {
			subnets = append(subnets, e.Mirror.BridgeSubnets()...)
		}
		return subnets
	})
	return s
}

// IsOn reports whether the client is on e's host.
func (s *Standpoint) IsOn(e *Engine) bool { return s.host[e] }

// Sight returns what the client can reach of a container on e. C is nil if the view does not show it yet.
func (s *Standpoint) Sight(e *Engine, c *Container) present.Sight {
	return present.Sight{
		Answers:  func(port present.Port) bool { return s.answers != nil && s.answers(c, port) },
		Misleads: func(endpoint present.Endpoint) bool { return s.misleads(e, c, endpoint) },
	}
}

// misleads is true of another node's address if the client's own node gives out the same ones. A job's runner only
// hands an address on to the job's other containers, which are beside that one.
func (s *Standpoint) misleads(e *Engine, c *Container, endpoint present.Endpoint) bool {
	if len(s.host) == 0 || s.host[e] || c != nil && c.ofJob {
		return false
	}
	return endpoint.Network == "bridge" || slices.ContainsFunc(s.subnets(), func(subnet netip.Prefix) bool {
		return subnet.Contains(endpoint.IPv4) || subnet.Contains(endpoint.IPv6)
	})
}

// BridgeSubnets returns the ranges that the engine's host routes to its own containers.
func (m *Mirror) BridgeSubnets() (subnets []netip.Prefix) {
	for _, n := range m.AllNetworks() {
		if n.Driver == "bridge" {
			subnets = append(subnets, n.Subnets()...)
		}
	}
	return subnets
}

// Subnets returns those that an engine shows for a network.
func (r *Resource) Subnets() (subnets []netip.Prefix) {
	for _, config := range gjson.Get(r.Summary, "IPAM.Config").ForEach {
		if subnet, err := netip.ParsePrefix(config.Get("Subnet").Str); err == nil {
			subnets = append(subnets, subnet)
		}
	}
	return subnets
}
