package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shoal-cluster/shoal/internal/observe/report"
)

// State is a manager and its cluster at one moment.
type State struct {
	report.Status
	Version string
	// Primary is whether this manager is the primary, and HasPrimary whether it hears from any.
	Primary, HasPrimary bool
	// Applied is the index of the last entry of the store's log that it has applied.
	Applied uint64
}

// stateCollector makes gauges of the state at each scrape. Describe sends nothing, which
// Prometheus allows, so that each gauge is named in only one place.
type stateCollector func() State

func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (current stateCollector) Collect(out chan<- prometheus.Metric) {
	state, g := current(), gauges(out)
	g.setEach("shoal_build_info", "Always 1, with Shoal's version.", "version", map[string]float64{state.Version: 1})
	g.set("shoal_waiting_creates", "Creates that wait for room.", float64(len(state.Waiting)))
	g.set("shoal_held_containers", "Containers that should move and have not, or could not.", float64(len(state.Held)))
	g.nodes(state.Nodes)
	moves := map[string]float64{string(report.Copying): 0, string(report.ClearingUp): 0}
	for _, move := range state.Moves {
		moves[string(move.Stage)]++
	}
	g.setEach("shoal_moves_under_way", "Moves of containers and volumes. Only the primary knows which are copying.",
		"stage", moves)

	managers := map[string]float64{"primary": 0, "replica": 0, "joining": 0, "unreachable": 0}
	for _, m := range state.Managers {
		if m.Unreachable {
			m.Role = "unreachable"
		}
		managers[m.Role]++
	}
	g.setEach("shoal_raft_managers", "Managers. Only the primary knows which are unreachable.", "state", managers)
	g.set("shoal_raft_is_primary", "1 if this manager is the primary.", number(state.Primary))
	g.set("shoal_raft_has_primary", "1 if this manager is the primary, or hears from it.", number(state.HasPrimary))
	g.set("shoal_raft_applied_index", "The last entry of the store's log that this manager has applied.",
		float64(state.Applied))
}

type gauges chan<- prometheus.Metric

func (g gauges) nodes(nodes []report.Node) {
	states := map[string]float64{"pending": 0, "healthy": 0, "unhealthy": 0}
	containers := map[string]float64{"running": 0, "other": 0}
	var cpus, memory, gpus report.Usage
	var failing float64
	for _, n := range nodes {
		states[strings.ToLower(n.State)]++
		if n.State != "Healthy" {
			continue
		}
		failing += number(n.Failing)
		containers["running"] += float64(n.Running)
		containers["other"] += float64(n.Containers - n.Running)
		for sum, usage := range map[*report.Usage]report.Usage{&cpus: n.CPUs, &memory: n.Memory, &gpus: n.GPUs} {
			sum.Capacity += usage.Capacity
			sum.Reserved += usage.Reserved
		}
	}
	g.setEach("shoal_nodes", "Nodes.", "state", states)
	g.set("shoal_failing_nodes", "Healthy nodes that are passed over, as they fail to create or start containers.",
		failing)
	g.setEach("shoal_containers", "Containers on healthy nodes.", "state", containers)
	for unit, sum := range map[string]report.Usage{"cpus": cpus, "memory_bytes": memory, "gpus": gpus} {
		g.set("shoal_capacity_"+unit, "What the healthy nodes can hand out, with overcommit.", sum.Capacity)
		g.set("shoal_reserved_"+unit, "What is reserved on the healthy nodes.", sum.Reserved)
	}
}

func (g gauges) set(name, help string, value float64) {
	g <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
}

func (g gauges) setEach(name, help, label string, values map[string]float64) {
	desc := prometheus.NewDesc(name, help, []string{label}, nil)
	for labelValue, value := range values {
		g <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labelValue)
	}
}

func number(truth bool) float64 {
	if truth {
		return 1
	}
	return 0
}
