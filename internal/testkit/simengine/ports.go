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

// bindPorts takes the host ports that a starting container publishes: all or none.
func (e *Engine) bindPorts(b *box) error {
	wanted := nat.PortMap{}
	for port := range b.config.ExposedPorts {
		wanted[port] = nil
		if b.host.PublishAllPorts {
			wanted[port] = []nat.PortBinding{{}}
		}
	}
	maps.Copy(wanted, b.host.PortBindings)

	b.ports = nat.PortMap{}
	for _, port := range slices.Sorted(maps.Keys(wanted)) {
		b.ports[port] = nil
		for _, binding := range wanted[port] {
			bound, err := e.bind(port.Proto(), binding)
			if err != nil {
				e.releasePorts(b)
				return err
			}
			b.ports[port] = append(b.ports[port], bound)
		}
	}
	return nil
}

// bind takes the first free port that the binding allows.
func (e *Engine) bind(protocol string, binding nat.PortBinding) (nat.PortBinding, error) {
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
		if !slices.ContainsFunc(e.hostPorts[port], overlaps) {
			e.hostPorts[port] = append(e.hostPorts[port], address)
			return nat.PortBinding{HostIP: address, HostPort: port.number}, nil
		}
	}
	return nat.PortBinding{}, fmt.Errorf("Bind for %s failed: port is already allocated",
		net.JoinHostPort(address, binding.HostPort))
}

func (e *Engine) releasePorts(b *box) {
	for port, bindings := range b.ports {
		for _, binding := range bindings {
			key := hostPort{binding.HostPort, port.Proto()}
			e.hostPorts[key] = slices.DeleteFunc(e.hostPorts[key], func(taken string) bool { return taken == binding.HostIP })
		}
	}
	b.ports = nil
}
