package lab

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
)

// Every lab has the same addresses, which is harmless as none has a link to anywhere else.
var (
	subnet  = netip.MustParsePrefix("10.90.0.0/24")
	hubAddr = Addr(1)
)

// Addr returns the nth address of the lab's network. The hub has the first, and host N has number 10+N.
func Addr(n byte) netip.Addr {
	addr := subnet.Addr().As4()
	addr[3] = n
	return netip.AddrFrom4(addr)
}

func (l *Lab) makeNetwork(ctx context.Context) error {
	return l.Hub.ip(ctx,
		"link set lo up",
		// Left alone, a bridge takes a port's MAC address, and changes it when that host is cut off.
		"link add switch address 02:00:00:00:00:01 up type bridge",
		"address add "+onSubnet(hubAddr)+" dev switch")
}

// plugIn joins the host to the hub's bridge, by a port that has the host's name.
func (h *Host) plugIn(ctx context.Context) error {
	cable := fmt.Sprintf("link add %s master switch up type veth peer name eth0 netns %d", h.Name, h.keeper.pid())
	if err := h.lab.Hub.ip(ctx, cable); err != nil {
		return err
	}
	return h.ip(ctx, "link set lo up", "link set eth0 up", "address add "+onSubnet(h.addr)+" dev eth0")
}

// Cut drops all packets to and from the host, without telling either side. Its sockets on disk still work.
func (h *Host) Cut(ctx context.Context) error {
	return h.lab.Hub.ip(ctx, "link set "+h.Name+" nomaster")
}

// Heal undoes Cut.
func (h *Host) Heal(ctx context.Context) error {
	return h.lab.Hub.ip(ctx, "link set "+h.Name+" master switch")
}

// SetAddr moves the host to another address, which [Addr] gives.
func (h *Host) SetAddr(ctx context.Context, addr netip.Addr) error {
	err := h.ip(ctx, "address delete "+onSubnet(h.addr)+" dev eth0", "address add "+onSubnet(addr)+" dev eth0")
	if err != nil {
		return err
	}
	h.addr = addr
	return nil
}

func (m *Machine) ip(ctx context.Context, commands ...string) error {
	for _, command := range commands {
		if _, err := m.Output(ctx, "ip", strings.Fields(command)...); err != nil {
			return err
		}
	}
	return nil
}

func onSubnet(addr netip.Addr) string { return netip.PrefixFrom(addr, subnet.Bits()).String() }
