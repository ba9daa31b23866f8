package cli

import (
	"net/netip"
	"strconv"

	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// addLink labels a node whose link to the others takes smaller packets than overlay networks assume.
func (o offer) addLink(ip netip.Addr) {
	if o.engine == nil || !o.engine.IsOnThisHost() || o.labels[label.MTU] != "" {
		return
	}
	if mtu := advertise.LinkMTU(ip); mtu > 0 && mtu < label.UsualMTU {
		o.labels[label.MTU] = strconv.Itoa(mtu)
	}
}
