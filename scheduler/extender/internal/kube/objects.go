// Package kube speaks the protocol of Kubernetes' scheduler extenders. It has the few
// fields of a Pod and a Node that Shoal can fill in, so that the binary does not need
// Kubernetes' modules.
package kube

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const gpuResource = "nvidia.com/gpu"

type metadata struct {
	Name      string            `json:"name"`
	Namespace string            `json:"namespace,omitempty"`
	UID       string            `json:"uid,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
}

// quantities are amounts by the name of their resource.
type quantities map[string]string

func quantitiesOf(r node.Resources, gpus int) quantities {
	const nanosPerMilli = 1_000_000
	q := quantities{}
	if r.NanoCPUs > 0 {
		q["cpu"] = strconv.FormatInt((r.NanoCPUs+nanosPerMilli-1)/nanosPerMilli, 10) + "m"
	}
	if r.Memory > 0 {
		q["memory"] = strconv.FormatInt(r.Memory, 10)
	}
	if gpus > 0 {
		q[gpuResource] = strconv.Itoa(gpus)
	}
	return q
}

// Pod is a container as an extender sees it. It has no environment and no command,
// which is where secrets are.
type Pod struct {
	Metadata metadata `json:"metadata"`
	Spec     struct {
		Containers [1]container `json:"containers"`
	} `json:"spec"`
}

type container struct {
	Name      string `json:"name"`
	Image     string `json:"image"`
	Ports     []port `json:"ports,omitempty"`
	Resources struct {
		Requests quantities `json:"requests,omitempty"`
		Limits   quantities `json:"limits,omitempty"`
	} `json:"resources"`
}

type port struct {
	HostPort uint16 `json:"hostPort"`
	Protocol string `json:"protocol"`
}

// PodOf converts a request to a Pod. A request for all of a node's GPUs becomes a request for one.
func PodOf(req *node.Request) *Pod {
	pod := &Pod{
		Metadata: metadata{
			Name: req.Name, Namespace: "default", UID: req.Labels[label.SwarmID], Labels: maps.Clone(req.Labels),
		},
	}
	c := &pod.Spec.Containers[0]
	c.Name, c.Image = req.Name, req.Image.Name
	c.Resources.Requests = quantitiesOf(req.Resources, req.GPUs.On(&node.Node{}))
	c.Resources.Limits = c.Resources.Requests // where extenders look for GPUs
	for _, p := range req.Ports {
		if p.First == p.Last && p.First > 0 {
			c.Ports = append(c.Ports, port{HostPort: p.First, Protocol: strings.ToUpper(cmp.Or(p.Protocol, "tcp"))})
		}
	}
	return pod
}

// Requests reports whether the pod asks for any of a resource.
func (p *Pod) Requests(resource string) bool {
	return p.Spec.Containers[0].Resources.Requests[resource] != ""
}

// Node is a node as an extender sees it.
type Node struct {
	Metadata metadata `json:"metadata"`
	Status   struct {
		Capacity    quantities  `json:"capacity,omitempty"`
		Allocatable quantities  `json:"allocatable,omitempty"`
		Conditions  []condition `json:"conditions,omitempty"`
	} `json:"status"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

// Name returns the name by which answers refer to the node.
func (n *Node) Name() string { return n.Metadata.Name }

// NodesOf converts nodes, in full or only by name. The result shares no memory with them.
func NodesOf(nodes []*node.Node, inFull bool) []Node {
	presented := make([]Node, len(nodes))
	for i, n := range nodes {
		presented[i].Metadata.Name = n.Name
		if inFull {
			presented[i].describe(n)
		}
	}
	return presented
}

func (n *Node) describe(from *node.Node) {
	labels := map[string]string{"kubernetes.io/hostname": from.Name}
	if len(from.Platforms) > 0 {
		labels["kubernetes.io/os"], labels["kubernetes.io/arch"] = from.Platforms[0].OS, from.Platforms[0].Architecture
	}
	maps.Copy(labels, from.Labels)
	n.Metadata.UID, n.Metadata.Labels = from.ID, labels
	n.Status.Capacity = quantitiesOf(from.Capacity, len(from.GPUs))
	n.Status.Allocatable = n.Status.Capacity
	n.Status.Conditions = []condition{{Type: "Ready", Status: "True"}}
}
