package cluster

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/shoal-cluster/shoal/internal/manager/access"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/present"
)

// A Vantage is where a client stands, and what it finds at the address by which it reached Shoal. Only the manager
// that it called can tell, so that one sends it along with a request that it forwards.
type Vantage struct {
	// Host has the IDs of the nodes on the client's machine, and Called those on the machine that it called.
	Host   []string `json:"host,omitempty"`
	Called []string `json:"called,omitempty"`
	// Gateway is set if a gateway listens there. Shut has the ports that it has not opened, in order.
	Gateway bool     `json:"gateway,omitempty"`
	Shut    []uint16 `json:"shut,omitempty"`
}

// Locate returns the vantage of a client that has called this manager, or any manager through a container's socket.
func (c *Cluster) Locate(origin access.Origin) (v Vantage) {
	if origin.Container != nil {
		node := []string{origin.Container.Node}
		return Vantage{Host: node, Called: node}
	}
	from := origin.From
	isLocal := !from.IsValid() || from.IsLoopback() || from == origin.To || slices.Contains(c.ownIPs, from)
	for _, e := range c.enginesAround(origin) {
		switch ip := e.Status().IP; {
		case e.ID == origin.Manager, ip.IsValid() && (ip == origin.To || slices.Contains(c.ownIPs, ip)):
			v.Called = append(v.Called, e.ID)
			// A container calls its own host from its own address, and any other from its host's.
			isLocal = isLocal || slices.ContainsFunc(e.Mirror.BridgeSubnets(), func(subnet netip.Prefix) bool {
				return subnet.Contains(from)
			})
		case ip.IsValid() && ip == from:
			v.Host = append(v.Host, e.ID)
		}
	}
	if isLocal && len(v.Host) == 0 {
		v.Host = v.Called
	}
	v.Gateway, v.Shut = c.gateway.Serves(origin.To)
	return v
}

// enginesAround returns the engines that may be at either end of a client's connection.
func (c *Cluster) enginesAround(origin access.Origin) (engines []*view.Engine) {
	byIP := c.byIP.at(c.revision(), c.indexByIP)
	for _, ip := range append([]netip.Addr{origin.From, origin.To}, c.ownIPs...) {
		engines = append(engines, byIP[ip]...)
	}
	if e := c.Engines.ByID(origin.Manager); e != nil {
		engines = append(engines, e)
	}
	slices.SortFunc(engines, func(a, b *view.Engine) int { return cmp.Compare(a.ID, b.ID) })
	return slices.Compact(engines)
}

func (c *Cluster) indexByIP() map[netip.Addr][]*view.Engine {
	byIP := map[netip.Addr][]*view.Engine{}
	for _, e := range c.Engines.All() {
		if ip := e.Status().IP; ip.IsValid() {
			byIP[ip] = append(byIP[ip], e)
		}
	}
	return byIP
}

// Presentation returns how containers are shown to a client at this moment.
func (c *Cluster) Presentation(v Vantage) view.Presentation {
	var host []*view.Engine
	for _, id := range v.Host {
		if e := c.Engines.ByID(id); e != nil {
			host = append(host, e)
		}
	}
	called := map[string]bool{}
	for _, id := range v.Called {
		called[id] = true
	}
	answers := func(container *view.Container, port present.Port) bool {
		_, isShut := slices.BinarySearch(v.Shut, port.Number)
		return called[container.Engine.ID] || v.Gateway && port.TCP && !isShut && c.gateway.LeadsTo(container, port.Number)
	}
	return view.Presentation{
		Now: time.Now(), ImageID: c.Images.Catalog.PublicIDs(), NodeNames: c.config.Classic,
		Standpoint: view.NewStandpoint(host, answers),
	}
}
