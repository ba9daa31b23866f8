package advertise

import (
	"net"
	"net/netip"
)

// LinkMTU returns the size of the largest packet on the interface that has an address, or 0
// if this machine has no such interface.
func LinkMTU(ip netip.Addr) int {
	addresses, _ := localAddresses() // without the list, none is known to have it
	for _, a := range addresses {
		if a.ip != ip {
			continue
		}
		if iface, err := net.InterfaceByName(a.iface); err == nil {
			return iface.MTU
		}
	}
	return 0
}
