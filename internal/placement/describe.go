package placement

import (
	"fmt"
	"net/netip"
	"unique"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/agent/gpu"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/resource/images"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

// This file puts what the view knows of engines and containers into the ledger's terms.

const nanoCPUsPerCPU = 1e9

// DescribeNode returns an engine as a node of the ledger. It fails if the node's label of GPUs is wrong,
// and then still returns the node, which has none.
func DescribeNode(id string, status *view.Status, overcommit float64) (*node.Node, error) {
	n := &node.Node{
		ID: id, Name: status.Name, Labels: status.Labels, APIVersion: status.API.Max, Health: status.Health,
		Cordoned: status.Cordoned, Failing: status.Trouble.PassedOver, Capacity: hostOf(status).Overcommit(overcommit),
	}
	for _, platform := range status.Platforms {
		n.Platforms = append(n.Platforms, node.Platform(platform))
	}
	devices, err := gpu.Parse(status.Labels[label.GPUs])
	for _, device := range devices {
		n.GPUs = append(n.GPUs, node.GPU(device))
	}
	return n, err
}

// hostOf returns what an engine's machine really has.
func hostOf(status *view.Status) node.Resources {
	return node.Resources{NanoCPUs: int64(status.CPUs) * nanoCPUsPerCPU, Memory: status.Memory}
}

// DescribeImages returns all that an image affinity may call the images.
func DescribeImages(held []*view.Image) (refs []string) {
	for _, image := range held {
		refs = append(refs, image.ID, image.Fingerprint)
		for _, tag := range image.Tags {
			repository, _ := images.SplitTag(tag)
			refs = append(refs, tag, repository)
		}
	}
	return refs
}

// DescribeContainer returns what an existing container reserves on its node.
func DescribeContainer(c *view.Container, rules spec.Rules) ledger.Container {
	reservation := &node.Container{ID: c.ID, Name: c.Name, Released: true, Superseded: true}
	if !c.Superseded() || c.State.Running() {
		// A first start that was cut short, or that the node failed, will be tried again, and so keeps its room.
		over := c.State.Ended() && !c.State.AwaitsRestart() || c.State.FailedToStart() && c.State.BadStart
		reservation = DescribeRunning(c, rules)
		reservation.Released, reservation.Stopped = over && !rules.Classic, c.State.AwaitsRestart() && !rules.Classic
	}
	return ledger.Container{
		Reservation: reservation, Managed: c.Labels[label.SwarmID] != "",
		NeverStarted: c.State.Status == container.StateCreated, Partial: !c.Inspected(),
	}
}

// DescribeRunning returns what a container reserves while it runs.
func DescribeRunning(c *view.Container, rules spec.Rules) *node.Container {
	return &node.Container{
		ID:        c.ID,
		Name:      c.Name,
		Alias:     c.Alias,
		Labels:    c.Labels,
		Resources: node.Resources(rules.Reserved(c.Limits, c.Labels, c.Engine.Status().CPUs)),
		Ports:     portsOf(c.HostPorts),
		GPUs:      node.GPUs(c.GPUs),
		Group:     groupOf(c.Labels, c.Image),
	}
}

// RefOf names a container to the ledger.
func RefOf(c *view.Container) ledger.Ref {
	return ledger.Ref{NodeID: c.Engine.ID, ID: c.ID, Name: c.Name}
}

// groupOf returns what a container shares with those that it is to be spread away from. Containers that
// share only an image must also have the same spread label: many unrelated things run from one base image.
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
			ip, _ := netip.ParseAddr(binding.HostIP) // No address means all of them.
			ports = append(ports, node.Port{IP: ip, Protocol: private.Proto(), First: uint16(first), Last: uint16(last)})
		}
	}
	return ports
}

// Directory is the ledger's [ledger.Directory].
type Directory struct{ *lookup.Containers }

// InUse counts a task's name even if its container is out of sight.
func (d Directory) InUse(name string) bool {
	_, away := d.AwayTask(name)
	return away || d.Inventory.Named(name) != nil
}

// CheckName lets a replacement have the name that its original has, and that earlier tries at it may have.
func (d Directory) CheckName(name string, original ledger.Original) error {
	if original.SwarmID != "" {
		for _, holder := range d.Inventory.AllNamed(name) {
			if holder.ID != original.ID && holder.Labels[label.SwarmID] != original.SwarmID {
				return ledger.NameInUse(name, holder.PublicID())
			}
		}
		return nil
	}
	if holder := d.Inventory.Named(name); holder != nil {
		// The engine's advice is to remove the container. If that cannot be done, the error says why.
		if away := view.Reachable(holder.Engine, "It"); away != nil {
			return fmt.Errorf("%w %s", ledger.NameInUse(name, holder.PublicID()), away.Error())
		}
		return ledger.NameInUse(name, holder.PublicID())
	}
	if task, away := d.AwayTask(name); away {
		return ledger.NameInUse(name, task.PublicID())
	}
	return d.CheckNameIsKnown(name)
}

// Project returns the containers that have a Compose project's label.
func (d Directory) Project(name string) (members []ledger.ProjectMember) {
	for _, c := range d.Inventory.Labelled(label.ComposeProject, name) {
		members = append(members, ledger.ProjectMember{Ref: RefOf(c), Labels: c.Labels, Created: c.Created})
	}
	return members
}
