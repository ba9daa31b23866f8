// Package advertise chooses the address that a machine gives to the rest of its
// cluster. It looks up host names and reads the routing table, but contacts no
// member.
package advertise

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const lookupTimeout = 5 * time.Second

// elsewhere has addresses that are reserved for documentation. No network has them, so they take the default route.
var elsewhere = []netip.Addr{netip.MustParseAddr("203.0.113.1"), netip.MustParseAddr("2001:db8::1")}

// bridgePrefixes begin the names of the interfaces that container runtimes and
// hypervisors make. Their addresses repeat from one machine to the next.
var bridgePrefixes = []string{"docker", "br-", "veth", "cni", "podman", "flannel", "cali", "virbr", "lxcbr", "lxdbr"}

// IsOwn reports whether one of this machine's interfaces has the address.
func IsOwn(ip netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // On an error, the answer is no.
	return slices.ContainsFunc(own, func(addr net.Addr) bool {
		prefix, err := netip.ParsePrefix(addr.String())
		return err == nil && prefix.Addr() == ip
	})
}

// LinkMTU returns the size of the largest packet on the interface that has an address, or 0
// if this machine has no such interface.
func LinkMTU(ip netip.Addr) int {
	addresses, _ := localAddresses() // On an error, the answer is 0.
	for _, a := range addresses {
		if a.ip == ip {
			return a.mtu
		}
	}
	return 0
}

// Choose returns the address from which this machine reaches the first seed
// that it has a route to. Failing that it takes the address of the default
// route, or else the only one that is neither loopback nor a container bridge.
// Seeds are HOST or HOST:PORT.
func Choose(seeds []string) (netip.Addr, error) {
	addresses, err := localAddresses()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("list this machine's addresses (set --advertise to do without): %w", err)
	}
	return machine{addresses: addresses, route: route}.choose(seeds)
}

// machine is what Choose knows of the network.
type machine struct {
	addresses []address
	route     func(to netip.Addr) (from netip.Addr)
}

// address is one address of an interface that is up.
type address struct {
	ip    netip.Addr
	iface string
	mtu   int
}

func (m machine) choose(seeds []string) (netip.Addr, error) {
	// A loopback address is taken only if no seed has any other route, because Debian resolves a machine's own name to
	// loopback.
	var loopback []netip.Addr
	for _, seed := range seeds {
		for _, to := range lookup(seed) {
			if from := m.route(to); from.IsGlobalUnicast() {
				return from, nil
			} else if from.IsLoopback() {
				loopback = append(loopback, from)
			}
		}
	}
	if len(loopback) > 0 {
		return loopback[0], nil
	}
	for _, to := range elsewhere {
		if from := m.route(to); from.IsGlobalUnicast() {
			return from, nil
		}
	}
	return m.onlyCandidate()
}

// onlyCandidate returns the machine's one usable IPv4 address or, if it has none, its one usable IPv6 address.
func (m machine) onlyCandidate() (netip.Addr, error) {
	var v4, v6 []netip.Addr
	var found []string
	for _, a := range m.addresses {
		if !a.ip.IsGlobalUnicast() {
			continue
		}
		if slices.ContainsFunc(bridgePrefixes, func(prefix string) bool { return strings.HasPrefix(a.iface, prefix) }) {
			found = append(found, fmt.Sprintf("%s (%s, a container bridge)", a.ip, a.iface))
			continue
		}
		found = append(found, fmt.Sprintf("%s (%s)", a.ip, a.iface))
		if a.ip.Is4() {
			v4 = append(v4, a.ip)
		} else {
			v6 = append(v6, a.ip)
		}
	}
	switch {
	case len(v4) == 1:
		return v4[0], nil
	case len(v4) == 0 && len(v6) == 1:
		return v6[0], nil
	case len(found) == 0:
		found = []string{"only loopback (--advertise 127.0.0.1 will do for a cluster on one machine)"}
	}
	return netip.Addr{}, fmt.Errorf("cannot tell at which address other machines reach this one: set --advertise; "+
		"it has %s", strings.Join(found, ", "))
}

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
			continue // The interface has just gone away, as those of containers do.
		}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				addresses = append(addresses, address{ip: prefix.Addr(), iface: iface.Name, mtu: iface.MTU})
			}
		}
	}
	return addresses, nil
}

// lookup returns a seed's addresses, IPv4 first so that the choice is stable.
// A seed whose name does not exist yet has none.
func lookup(seed string) []netip.Addr {
	host, _, err := net.SplitHostPort(seed)
	if err != nil {
		host = strings.Trim(seed, "[]")
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, ip := range ips {
		ips[i] = ip.Unmap()
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return ips
}

// route returns the source address of the route to an address, or the zero Addr if there is no route. It connects a
// UDP socket, which sends nothing.
func route(to netip.Addr) (from netip.Addr) {
	const anyPort = 9
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(to, anyPort)))
	if err != nil {
		return netip.Addr{}
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
}
