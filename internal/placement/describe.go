package cluster

import (
	"net/netip"
	"unique"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const nanoCPUsPerCPU = 1e9

// holdingOf returns what an existing container takes from its node.
func holdingOf(c *engine.Container, rules spec.Rules) *node.Container {
	if c.Superseded() && !c.State.Running() {
		return &node.Container{ID: c.ID, Name: c.Name, Released: true, Superseded: true}
	}
	return &node.Container{
		ID:        c.ID,
		Name:      c.Name,
		Labels:    c.Labels,
		Resources: node.Resources(rules.Reserved(c.Limits, c.Labels, c.Engine.Status().CPUs)),
		Ports:     portsOf(c.HostPorts),
		GPUs:      node.GPUs(c.GPUs),
		Group:     groupOf(c.Labels, c.Image),
		// A first start that was cut short, or that the node failed, will be tried again.
		Released: (c.State.Ended() && !c.State.AwaitsRestart() || c.State.FailedToStart() && c.State.BadStart) && !rules.Classic,
		Stopped:  c.State.AwaitsRestart() && !rules.Classic,
	}
}

// groupOf returns what a container shares with those that it is to be spread away from.
// Where only an image says so, they must also spread alike: many unrelated things run
// from one base image.
func groupOf(labels map[string]string, image string) string {
	var group string
	switch {
	case labels[label.Group] != "":
		group = "group " + labels[label.Group]
	case labels[label.ComposeService] != "":
		group = "service " + labels[label.ComposeProject] + "/" + labels[label.ComposeService]
	default:
		group = "image " + images.Repository(image) + " " + labels[label.Spread]
	}
	return unique.Make(group).Value()
}

// portsOf leaves out the ports that the engine will choose, and malformed ones,
// which it will refuse in its own words.
func portsOf(bindings nat.PortMap) []node.Port {
	var ports []node.Port
	for private, published := range bindings {
		for _, binding := range published {
			first, last, err := nat.ParsePortRange(binding.HostPort)
			if err != nil || first == 0 {
				continue
			}
			ip, _ := netip.ParseAddr(binding.HostIP) // none means all
			ports = append(ports, node.Port{IP: ip, Protocol: private.Proto(), First: uint16(first), Last: uint16(last)})
		}
	}
	return ports
}
