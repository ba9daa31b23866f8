package spec

import (
	"maps"
	"slices"
	"strconv"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/wire/rawjson"
)

// ChoosePorts calls choose for each TCP host port that the engine would otherwise pick, and returns the chosen
// ports. It passes the allowed range, or 0 and 0 for any port. If choose returns false, the binding stays as it
// is.
func (c *Container) ChoosePorts(
	imageExposes nat.PortSet, choose func(first, last uint16) (uint16, bool),
) (chosen []uint16) {
	if mode := c.Host.NetworkMode; mode.IsHost() || mode.IsNone() || mode.IsContainer() {
		return nil
	}
	bindings := c.publishedPorts(imageExposes)
	for _, private := range slices.Sorted(maps.Keys(bindings)) {
		published := slices.Clone(bindings[private])
		for i, binding := range published {
			first, last, err := nat.ParsePortRangeToInt(binding.HostPort)
			if err != nil || private.Proto() != "tcp" || first == last && first > 0 {
				continue
			}
			if port, ok := choose(uint16(first), uint16(last)); ok {
				published[i].HostPort, chosen = strconv.Itoa(int(port)), append(chosen, port)
			}
		}
		bindings[private] = published
	}
	if len(chosen) > 0 {
		c.Host.PortBindings = bindings
		c.setHost("PortBindings", rawjson.Encode(bindings))
	}
	return chosen
}

// publishedPorts returns the bindings, with those that --publish-all and an empty list imply.
func (c *Container) publishedPorts(imageExposes nat.PortSet) nat.PortMap {
	bindings := nat.PortMap{}
	if c.Host.PublishAllPorts {
		for _, exposed := range []nat.PortSet{c.ExposedPorts, imageExposes} {
			for private := range exposed {
				bindings[private] = nil
			}
		}
	}
	maps.Copy(bindings, c.Host.PortBindings)
	for private, published := range bindings {
		if len(published) == 0 {
			bindings[private] = []nat.PortBinding{{}}
		}
	}
	return bindings
}
