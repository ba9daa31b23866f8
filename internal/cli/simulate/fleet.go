package simulate

import (
	"fmt"
	"slices"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A Machine is a node before anything is placed on it.
type Machine struct {
	Name      string
	Resources node.Resources
	GPUs      []node.GPU
	Labels    map[string]string
}

func (m Machine) node(overcommit float64) *node.Node {
	capacity := m.Resources.Overcommit(overcommit)
	return &node.Node{ID: m.Name, Name: m.Name, Labels: m.Labels, Health: 100, Capacity: capacity, GPUs: m.GPUs}
}

// times returns count machines like m, numbered unless there is just one.
func (m Machine) times(count int) []Machine {
	machines := slices.Repeat([]Machine{m}, count)
	if count > 1 {
		for i := range machines {
			machines[i].Name = fmt.Sprintf("%s-%d", m.Name, i+1)
		}
	}
	return machines
}

// MixedFleet returns twelve machines of three sizes, the largest with GPUs.
func MixedFleet() []Machine {
	fourGPUs := []node.GPU{{Index: "0"}, {Index: "1"}, {Index: "2"}, {Index: "3"}}
	return slices.Concat(
		Machine{Name: "small", Resources: resources(4, 16*units.GiB)}.times(6),
		Machine{Name: "medium", Resources: resources(8, 32*units.GiB)}.times(4),
		Machine{Name: "gpu", Resources: resources(16, 64*units.GiB), GPUs: fourGPUs}.times(2),
	)
}

var fleetLayout = layout{
	required: []string{"name", "cpus", "memory"}, optional: []string{"gpus", "labels", "count", "notes"},
}

// ReadFleet reads a CSV file with a row for each kind of node.
func ReadFleet(path string) ([]Machine, error) {
	lines := map[string]int{} // by the name of the machine
	return readTable(path, fleetLayout, func(r *row) []Machine {
		machines := Machine{
			Name: cell(r, "name", parseName),
			Resources: node.Resources{
				NanoCPUs: cell(r, "cpus", positive(r.mark.parseCPUs)),
				Memory:   cell(r, "memory", positive(r.mark.parseMemory)),
			},
			GPUs:   cell(r, "gpus", parseDevices),
			Labels: cell(r, "labels", parseLabels),
		}.times(cell(r, "count", parseCount))
		for _, m := range machines {
			if first, taken := lines[m.Name]; taken {
				r.fail(fmt.Errorf("line %d already has a node named %s: rename one of them", first, m.Name))
			}
			lines[m.Name] = r.line
		}
		return machines
	})
}
