package simengine

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/docker/go-connections/nat"
)

const (
	anyAddress = "0.0.0.0"

	// Linux's range of ephemeral ports.
	firstEphemeral = 32768
	lastEphemeral  = 60999
)

type hostPort struct{ number, protocol string }

// A portTable has the addresses at which each host port is taken.
type portTable map[hostPort][]string

// bindAll takes the host ports that a starting container publishes: all or none.
func (t portTable) bindAll(ctr *storedContainer) error {
	wanted := nat.PortMap{}
	for port := range ctr.config.ExposedPorts {
		wanted[port] = nil
		if ctr.host.PublishAllPorts {
			wanted[port] = []nat.PortBinding{{}}
		}
	}
	maps.Copy(wanted, ctr.host.PortBindings)

	ctr.ports = nat.PortMap{}
	for _, port := range slices.Sorted(maps.Keys(wanted)) {
		ctr.ports[port] = nil
		for _, binding := range wanted[port] {
			bound, err := t.bind(port.Proto(), binding)
			if err != nil {
				t.release(ctr)
				return err
			}
			ctr.ports[port] = append(ctr.ports[port], bound)
		}
	}
	return nil
}

// bind takes the first free port that the binding allows.
func (t portTable) bind(protocol string, binding nat.PortBinding) (nat.PortBinding, error) {
	address := cmp.Or(binding.HostIP, anyAddress)
	first, last, err := nat.ParsePortRangeToInt(binding.HostPort)
	if err != nil {
		return nat.PortBinding{}, err
	}
	if first == 0 {
		first, last = firstEphemeral, lastEphemeral
	}
	overlaps := func(taken string) bool { return taken == address || taken == anyAddress || address == anyAddress }
	for number := first; number <= last; number++ {
		port := hostPort{strconv.Itoa(number), protocol}
		if !slices.ContainsFunc(t[port], overlaps) {
			t[port] = append(t[port], address)
			return nat.PortBinding{HostIP: address, HostPort: port.number}, nil
		}
	}
	return nat.PortBinding{}, fmt.Errorf("Bind for %s failed: port is already allocated",
		net.JoinHostPort(address, binding.HostPort))
}

func (t portTable) release(ctr *storedContainer) {
	for port, bindings := range ctr.ports {
		for _, binding := range bindings {
			key := hostPort{binding.HostPort, port.Proto()}
			t[key] = slices.DeleteFunc(t[key], func(taken string) bool { return taken == binding.HostIP })
		}
	}
	ctr.ports = nil
}
