package advertise

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const lookupPatience = 5 * time.Second

func localAddresses() ([]address, error) {
	ifaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	var addresses []address
	for _, iface := range ifaces {
		if iface.Flags&net.FlagUp == 0 {
			continue
		}
		addrs, err := iface.Addrs()
		if err != nil {
			continue // it went away meanwhile, as a container's does
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				addresses = append(addresses, address{ip: prefix.Addr(), iface: iface.Name})
			}
		}
	}
	return addresses, nil
}

// lookup returns a seed's addresses, IPv4 first so that the choice is steady.
// A seed whose name does not exist yet has none.
func lookup(seed string) []netip.Addr {
	host, _, err := net.SplitHostPort(seed)
	if err != nil {
		host = strings.Trim(seed, "[]")
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupPatience)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

// route asks the kernel by connecting a UDP socket, which sends nothing.
func route(to netip.Addr) (from netip.Addr, ok bool) {
	const anyPort = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(to, anyPort)))
	if err != nil {
		return netip.Addr{}, false
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), true
}
