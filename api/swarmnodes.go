package api

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/shoal-cluster/shoal/cluster"
	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/store"
)

// swarmNodes presents the nodes as Swarm mode would. A manager without an engine is among
// them only if there are several managers, for only then can it be removed.
func (h nodeHandlers) swarmNodes() []swarm.Node {
	nodes, held := []swarm.Node{}, map[string][]report.Held{}
	for _, h := range h.cluster.Held() {
		held[h.Node] = append(held[h.Node], h)
	}
	for _, n := range h.cluster.Nodes() {
		nodes = append(nodes, swarmNode(n, h.cluster.Settings(n.ID), held[n.Name]))
	}
	managers := h.cluster.Managers()
	for _, m := range managers {
		i := slices.IndexFunc(nodes, func(n swarm.Node) bool { return n.ID == m.ID })
		if i < 0 && len(managers) > 1 {
			i, nodes = len(nodes), append(nodes, enginelessNode(m))
		}
		if i >= 0 {
			nodes[i].Spec.Role, nodes[i].ManagerStatus = swarm.NodeRoleManager, managerStatus(m)
		}
	}
	return nodes
}

func swarmNode(n cluster.Node, settings store.Settings, held []report.Held) swarm.Node {
	presented := swarm.Node{
		ID:   n.ID,
		Meta: swarm.Meta{Version: swarm.Version{Index: settings.Version}, UpdatedAt: n.UpdatedAt},
		Spec: swarm.NodeSpec{
			Annotations:  swarm.Annotations{Labels: settings.Labels},
			Role:         swarm.NodeRoleWorker,
			Availability: swarm.NodeAvailability(settings.Availability),
		},
		Description: swarm.NodeDescription{
			Hostname:  n.Name,
			Resources: swarm.Resources{NanoCPUs: int64(n.CPUs) * 1e9, MemoryBytes: n.Memory},
			Engine:    swarm.EngineDescription{EngineVersion: printable(n.Version), Labels: n.OwnLabels},
		},
		Status: swarm.NodeStatus{State: swarm.NodeStateReady, Addr: hostOf(n.Addr)},
	}
	if settings.Promoted {
		presented.Spec.Role = swarm.NodeRoleManager
	}
	if presented.Spec.Labels == nil {
		presented.Spec.Labels = map[string]string{}
	}
	if len(n.Platforms) > 0 {
		presented.Description.Platform = swarm.Platform{OS: n.Platforms[0].OS, Architecture: n.Platforms[0].Architecture}
	}
	var remarks []string
	if n.State != engine.Healthy {
		presented.Status.State = swarm.NodeStateUnknown
		if n.Err != nil {
			presented.Status.State, remarks = swarm.NodeStateDown, []string{n.Err.Error()}
		}
	}
	if n.State != engine.Healthy || settings.Availability == store.Drained {
		for _, h := range held {
			remarks = append(remarks, fmt.Sprintf("%s stays: %s", h.Container, h.Reason))
		}
	}
	presented.Status.Message = printable(strings.Join(remarks, "; "))
	return presented
}

func enginelessNode(m cluster.Manager) swarm.Node {
	n := swarm.Node{
		ID:          m.ID,
		Spec:        swarm.NodeSpec{Availability: swarm.NodeAvailabilityDrain},
		Description: swarm.NodeDescription{Hostname: printable(cmp.Or(m.Name, m.ID))},
		Status:      swarm.NodeStatus{State: swarm.NodeStateReady, Message: "a manager that offers no engine", Addr: hostOf(m.Addr)},
	}
	if m.Silent {
		n.Status.State = swarm.NodeStateDown
	}
	return n
}

func managerStatus(m cluster.Manager) *swarm.ManagerStatus {
	status := &swarm.ManagerStatus{Leader: m.Primary, Addr: m.Addr, Reachability: swarm.ReachabilityReachable}
	switch {
	case m.Silent:
		status.Reachability = swarm.ReachabilityUnreachable
	case !m.Voter:
		status.Reachability = swarm.ReachabilityUnknown
	}
	return status
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr) // none is none
	return host
}
