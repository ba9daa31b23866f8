package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/observe/metrics"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/wire/human"
	"github.com/shoal-cluster/shoal/internal/wire/label"
)

// mostFound is how many containers a search returns.
const mostFound = 200

// Status returns the state of the cluster, with the nodes in the order of their names.
func (c *Cluster) Status() report.Status {
	status := report.Status{Managers: []report.Manager{}, Nodes: []report.Node{}, Held: c.Held(), Waiting: c.Waiting()}
	for _, m := range c.Managers() {
		status.Managers = append(status.Managers, report.Manager{ID: m.ID, Name: m.Name, Addr: m.Addr, Role: m.Role(), Unreachable: m.Silent})
	}
	keys := map[string]string{}
	for _, n := range c.Nodes() {
		status.Nodes, keys[n.ID] = append(status.Nodes, c.describeNode(n)), human.NaturalKey(n.Name)
	}
	slices.SortStableFunc(status.Nodes, func(a, b report.Node) int { return cmp.Compare(keys[a.ID], keys[b.ID]) })
	return status
}

func (c *Cluster) describeNode(n Node) report.Node {
	described := report.Node{
		ID: n.ID, Name: n.Name, Addr: n.Addr, State: string(n.State), Availability: string(n.Availability),
		Running: n.Containers.Running, Containers: n.Containers.Total(),
		CPUs:   report.Usage{Capacity: inCPUs(n.Capacity.NanoCPUs), Reserved: inCPUs(n.Reserved.NanoCPUs)},
		Memory: report.Usage{Capacity: float64(n.Capacity.Memory), Reserved: float64(n.Reserved.Memory)},
		GPUs:   report.Usage{Capacity: float64(n.GPUs), Reserved: float64(n.ReservedGPUs)},
		Labels: n.Labels, EngineVersion: n.Version,
	}
	if err := n.Problem(); err != nil {
		described.Error, described.Failing = err.Error(), n.Trouble.PassedOver
	}
	if used, known := c.ledger.load(n.ID); known && n.State == engine.Healthy {
		described.CPUs.Used, described.Memory.Used = new(inCPUs(used.NanoCPUs)), new(float64(used.Memory))
	}
	if version, known := c.agentVersions.Load(n.ID); known {
		described.AgentVersion, _ = version.(string)
	}
	return described
}

func inCPUs(nanoCPUs int64) float64 { return float64(nanoCPUs) / nanoCPUsPerCPU }

// Holdings returns the containers on the nodes with the given IDs or, without any, the
// first few whose name, image or project has the text, or whose ID begins with it.
func (c *Cluster) Holdings(nodeIDs []string, text string) []report.Container {
	holdings := []report.Container{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(nodeIDs))) {
		if e := c.engines.ByID(id); e != nil {
			holdings = c.appendHoldings(holdings, e, text)
		}
	}
	if len(nodeIDs) == 0 {
		for _, e := range c.engines.All() {
			if holdings = c.appendHoldings(holdings, e, text); len(holdings) >= mostFound {
				return holdings[:mostFound]
			}
		}
	}
	return holdings
}

func (c *Cluster) appendHoldings(holdings []report.Container, e *engine.Engine, text string) []report.Container {
	text, first := strings.ToLower(text), len(holdings)
	has := func(field string) bool { return strings.Contains(strings.ToLower(field), text) }
	for _, container := range e.Containers() {
		matches := has(container.Name) || has(container.Image) || has(container.Labels[label.ComposeProject]) || strings.HasPrefix(container.ID, text)
		if matches && !c.config.Store.IsLeftover(container.ID) {
			holdings = append(holdings, c.describeContainer(container))
		}
	}
	slices.SortFunc(holdings[first:], func(a, b report.Container) int { return cmp.Compare(a.Name, b.Name) })
	return holdings
}

// Holding returns one container, with its labels.
func (c *Cluster) Holding(ref string) (report.Container, error) {
	container, err := c.find(ref)
	if err != nil {
		return report.Container{}, err
	}
	described := c.describeContainer(container)
	described.Labels = container.Labels
	return described, nil
}

func (c *Cluster) describeContainer(container *engine.Container) report.Container {
	held, status := holdingOf(container, c.rules()), container.Engine.Status()
	gpus := len(held.GPUs.IDs) + held.GPUs.Count
	if held.GPUs.All {
		all, _ := gpusOf(status.Labels) // a wrong label means none
		gpus = len(all)
	}
	return report.Container{
		ID: container.ID, Name: container.Name, NodeID: container.Engine.ID, Node: status.Name,
		Image: container.Image, Project: container.Labels[label.ComposeProject], State: container.State.Status, Created: container.Created,
		CPUs: inCPUs(held.Resources.NanoCPUs), Memory: held.Resources.Memory, GPUs: gpus, Released: held.Released,
	}
}

// Metrics returns this manager's figures.
func (c *Cluster) Metrics() *metrics.Metrics { return c.metrics }

func (c *Cluster) metricsState() metrics.State {
	applied, _ := c.config.Store.Progress()
	return metrics.State{Status: c.Status(), Version: c.config.Version, Primary: c.config.Store.Term() != nil, Led: c.isLed(), Applied: applied}
}
