// Package status describes the cluster as it is now, for `docker info`, `docker node ls`, `shoal status`,
// the page and the metrics. It only reads, and calls no engine.
package status

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cluster/shoal/internal/agent"
	"github.com/shoal-cluster/shoal/internal/manager/leadership"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/placement"
	"github.com/shoal-cluster/shoal/internal/placement/ledger"
	"github.com/shoal-cluster/shoal/internal/placement/move"
	"github.com/shoal-cluster/shoal/internal/placement/spec"
	"github.com/shoal-cluster/shoal/internal/reschedule"
	"github.com/shoal-cluster/shoal/internal/resource/fabric"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/view"
	"github.com/shoal-cluster/shoal/internal/view/lookup"
	"github.com/shoal-cluster/shoal/internal/view/present"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/label"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

const (
	// mostFound is how many containers a search returns.
	mostFound = 200
	// loadLife is how long a measurement of a node's load is shown. A round of 10,000 nodes takes less.
	loadLife = 2 * time.Minute
)

// Reporter is safe for concurrent use.
type Reporter struct {
	Store      *store.Store
	Engines    *view.Roster
	Containers *lookup.Containers
	Ledger     *ledger.Ledger
	Mover      *move.Mover
	Leadership *leadership.Leadership
	Fabric     *fabric.Fabric // nil without overlay networks
	// Rescheduler returns nil unless this manager is the primary.
	Rescheduler func() *reschedule.Rescheduler
	Rules       spec.Rules

	agentVersions sync.Map // by node ID
}

// SetAgentVersion records which release of Shoal a node runs. An empty version forgets the node.
func (r *Reporter) SetAgentVersion(nodeID, version string) {
	if r.agentVersions.Store(nodeID, version); version == "" {
		r.agentVersions.Delete(nodeID)
	}
}

// Node is the state of one node at one moment.
type Node struct {
	ID string
	*view.Status
	// Containers and Usage are zero until the node has been read.
	Containers view.Counts
	ledger.Usage
	Availability store.Availability
	// Overlay is its part in the overlay fabric, if there is one.
	Overlay string
}

// Nodes returns the nodes that belong to the cluster, and those that may once they can be reached.
func (r *Reporter) Nodes() []Node {
	engines := r.Engines.All()
	nodes := make([]Node, 0, len(engines))
	for _, e := range engines {
		n := Node{ID: e.ID, Status: e.Status(), Overlay: r.Fabric.Describe(e)}
		n.Availability = r.Store.Nodes.Settings(e.ID).Availability
		unvetted := view.HasAgent(n.ID) && n.Name == "" && n.Err == nil
		if unvetted || errors.Is(n.Err, agent.ErrUninvited) {
			continue
		}
		if n.State != view.Pending {
			n.Containers, n.Usage = e.Mirror.Counts(), r.Ledger.Usage(e.ID)
		}
		nodes = append(nodes, n)
	}
	return nodes
}

// Status returns the state of the cluster, with the nodes in the order of their names.
func (r *Reporter) Status() report.Status {
	status := report.Status{Managers: []report.Manager{}, Nodes: []report.Node{}, Held: r.Held(), Waiting: r.Waiting()}
	status.Moves = r.Mover.Report()
	for _, m := range r.Leadership.Managers() {
		status.Managers = append(status.Managers,
			report.Manager{ID: m.ID, Name: m.Name, Addr: m.Addr, Role: m.Role(), Unreachable: m.Silent})
	}
	keys := map[string]string{}
	for _, n := range r.Nodes() {
		status.Nodes, keys[n.ID] = append(status.Nodes, r.describeNode(n)), human.NaturalKey(n.Name)
	}
	slices.SortStableFunc(status.Nodes, func(a, b report.Node) int { return cmp.Compare(keys[a.ID], keys[b.ID]) })
	return status
}

func (r *Reporter) describeNode(n Node) report.Node {
	described := report.Node{
		ID: n.ID, Name: n.Name, Addr: n.Addr, State: string(n.State), Availability: string(n.Availability),
		Running: n.Containers.Running, Containers: n.Containers.Total(),
		CPUs:   report.Usage{Capacity: inCPUs(n.Capacity), Reserved: inCPUs(n.Reserved)},
		Memory: report.Usage{Capacity: float64(n.Capacity.Memory), Reserved: float64(n.Reserved.Memory)},
		GPUs:   report.Usage{Capacity: float64(n.GPUs), Reserved: float64(n.ReservedGPUs)},
		Labels: n.Labels, EngineVersion: n.Version,
	}
	if err := n.Problem(); err != nil {
		described.Error, described.Failing = err.Error(), n.Trouble.PassedOver
	}
	if time.Since(n.MeasuredAt) < loadLife && n.State == view.Healthy {
		described.CPUs.Used, described.Memory.Used = new(inCPUs(n.Used)), new(float64(n.Used.Memory))
	}
	version, _ := r.agentVersions.Load(n.ID)
	described.AgentVersion, _ = version.(string)
	return described
}

func inCPUs(resources node.Resources) float64 { return float64(resources.NanoCPUs) / 1e9 }

// Waiting returns the creates that wait for room, earliest first.
func (r *Reporter) Waiting() []report.Waiter {
	waiters := []report.Waiter{}
	for _, t := range r.Ledger.Waiting() {
		waiters = append(waiters,
			report.Waiter{Name: t.Request.Name, Image: t.Request.Image.Name, Since: t.Since, Until: t.Until, Reason: t.Reason})
	}
	return waiters
}

// Search returns the containers on the nodes with the given IDs or, without any, the first few on all nodes.
// It keeps those whose name, image or project contains the text, or whose ID begins with it.
func (r *Reporter) Search(nodeIDs []string, text string) []report.Container {
	found, all, wanted := []report.Container{}, len(nodeIDs) == 0, slices.Sorted(slices.Values(nodeIDs))
	for _, e := range r.Engines.All() {
		if _, named := slices.BinarySearch(wanted, e.ID); named || all {
			found = append(found, r.searchNode(e, text)...)
		}
		if all && len(found) >= mostFound {
			return found[:mostFound]
		}
	}
	return found
}

func (r *Reporter) searchNode(e *view.Engine, text string) (found []report.Container) {
	text = strings.ToLower(text)
	has := func(field string) bool { return strings.Contains(strings.ToLower(field), text) }
	for _, c := range e.Mirror.Containers() {
		matches := has(c.Name) || has(c.Image) || has(c.Labels[label.ComposeProject]) || strings.HasPrefix(c.PublicID(), text)
		if matches && !r.Mover.Hidden.Hides(c) {
			found = append(found, r.describeContainer(c))
		}
	}
	slices.SortFunc(found, func(a, b report.Container) int { return cmp.Compare(a.Name, b.Name) })
	return found
}

// Container describes one container, with its labels.
func (r *Reporter) Container(ref string) (report.Container, error) {
	c, err := r.Containers.Find(ref)
	if err != nil {
		return report.Container{}, err
	}
	described := r.describeContainer(c)
	described.Labels = maps.Clone(c.Labels)
	maps.DeleteFunc(described.Labels, present.IsHidden)
	return described, nil
}

func (r *Reporter) describeContainer(c *view.Container) report.Container {
	reserved := placement.DescribeContainer(c, r.Rules).Reservation
	gpus := reserved.GPUs.Number()
	if reserved.GPUs.All {
		gpus = r.Ledger.Usage(c.Engine.ID).GPUs
	}
	return report.Container{
		ID: c.PublicID(), Name: c.Name, NodeID: c.Engine.ID, Node: c.Engine.Name(),
		Image: c.Image, Project: c.Labels[label.ComposeProject], State: c.State.Status, Created: c.Created,
		CPUs: inCPUs(reserved.Resources), Memory: reserved.Resources.Memory, GPUs: gpus, Released: reserved.Released,
	}
}
