package strategy

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A shape is what a job takes, or what a node has.
type shape struct{ cpu, memory, gpus float64 }

func shapeOf(r node.Resources, gpus int) shape {
	return shape{float64(max(r.NanoCPUs, 0)), float64(max(r.Memory, 0)), float64(gpus)}
}

func (s shape) plus(o shape) shape { return shape{s.cpu + o.cpu, s.memory + o.memory, s.gpus + o.gpus} }

func (s shape) minus(o shape) shape {
	return shape{s.cpu - o.cpu, s.memory - o.memory, s.gpus - o.gpus}
}

func (s shape) holds(o shape) bool { return s.gpus >= o.gpus && s.cpu >= o.cpu && s.memory >= o.memory }

// A group is jobs or nodes that are much alike: their mean shape, and how much they count.
type group struct {
	shape
	weight float64
}

func totalWeight(groups []group) (sum float64) {
	for _, g := range groups {
		sum += g.weight
	}
	return sum
}

// A tally counts shapes. Those with the same GPUs, and CPU and memory within about a fifth, form one group.
type tally map[shape]group

func (t tally) add(s shape) {
	quarterOctave := func(amount float64) float64 { return math.Round(4 * math.Log2(1+amount)) }
	key := shape{quarterOctave(s.cpu), quarterOctave(s.memory), s.gpus}
	g := t[key]
	g.weight++
	g.shape = shape{g.cpu + (s.cpu-g.cpu)/g.weight, g.memory + (s.memory-g.memory)/g.weight, s.gpus}
	t[key] = g
}

// raiseTo takes each of other's groups that is larger than t's own.
func (t tally) raiseTo(other tally) {
	for key, g := range other {
		if g.weight > t[key].weight {
			t[key] = g
		}
	}
}

// halve makes all that was counted so far count half, and drops what that leaves of no account.
func (t tally) halve() {
	for key, g := range t {
		if g.weight /= 2; g.weight < 0.5 {
			delete(t, key)
		} else {
			t[key] = g
		}
	}
}

// groups has a fixed order, so that sums over them are rounded the same each time.
func (t tally) groups() []group {
	return slices.SortedFunc(maps.Values(t), func(a, b group) int {
		return cmp.Or(cmp.Compare(a.gpus, b.gpus), cmp.Compare(a.cpu, b.cpu), cmp.Compare(a.memory, b.memory))
	})
}
