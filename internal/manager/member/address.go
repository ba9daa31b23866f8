package member

import (
	"cmp"
	"net/netip"

	"github.com/sirupsen/logrus"

	"github.com/shoal-cluster/shoal/discovery"
	"github.com/shoal-cluster/shoal/internal/agent/advertise"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
)

// DefaultTLSPort is the port at which managers dial a member, unless it was given another.
const DefaultTLSPort = 7951

// Network says where a member listens, and where other members reach it. Resolve chooses
// whatever is left unset.
type Network struct {
	// Advertise is the address that other members dial.
	Advertise netip.Addr
	// Bind is the address to listen on. The zero value means all addresses.
	Bind netip.Addr
	// GossipPort and TLSPort are nil if unset. A port of 0 takes any free port.
	GossipPort, TLSPort *uint16
}

// Resolve returns the address that the member is to have. For what n leaves unset, it prefers
// the member's last address, because that is in the join URLs that people hold. Failing that, it
// takes the default ports, and the IP address by which this machine reaches the seeds.
func (n Network) Resolve(last datadir.Address, seeds []string, log logrus.FieldLogger) (datadir.Address, error) {
	address := datadir.Address{
		IP:         cmp.Or(n.Advertise, n.Bind),
		GossipPort: *cmp.Or(n.GossipPort, new(cmp.Or(last.GossipPort, discovery.DefaultGossipPort))),
		TLSPort:    *cmp.Or(n.TLSPort, new(cmp.Or(last.TLSPort, DefaultTLSPort))),
	}
	var err error
	switch {
	case address.IP.IsValid():
	case advertise.IsOwn(last.IP):
		address.IP = last.IP
	default:
		if address.IP, err = advertise.Choose(seeds); err == nil && last.IP.IsValid() {
			log.Warnf("Advertising %s, as the last address, %s, is not this machine's: "+
				"to keep that one, give it as --advertise", address.IP, last.IP)
		}
	}
	return address, err
}
