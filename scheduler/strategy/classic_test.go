package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A score is Classic Swarm's weight, of which 1200 make 100.
func TestClassicFormula(t *testing.T) {
	capacity := amount(4, 8*gib)
	failing := machine(capacity)
	failing.Health = 67
	exited := machine(capacity)
	exited.Add(&node.Container{Resources: capacity, Released: true})

	for _, tc := range []struct {
		name            string
		node            *node.Node
		want            node.Resources
		spread, binpack float64
		onlyClassic     bool
	}{
		{name: "empty", node: machine(capacity), want: amount(1, 2*gib), spread: 1150, binpack: 1050}, // 25 + 25
		{
			name: "half full", node: machine(capacity, amount(1, gib), amount(1, 3*gib)), want: amount(1, gib),
			spread: 1063, binpack: 1137, // 75 + 62.5 cut to 62
		},
		{
			name: "CPU is not wanted", node: machine(capacity, amount(1, gib)), want: amount(0, gib),
			spread: 1075, binpack: 1125, // 100 + 25
		},
		{name: "exited", node: exited, want: amount(1, 2*gib), spread: 1150, binpack: 1050},
		{name: "nothing is wanted", node: machine(capacity, amount(3, gib)), spread: 1000, binpack: 1200, onlyClassic: true},
		{name: "failing", node: failing, want: amount(1, 2*gib), spread: 820, binpack: 720, onlyClassic: true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for name, weight := range map[string]float64{"spread": tc.spread, "binpack": tc.binpack} {
				classic, _ := Classic(name)
				checkScores(t, classic, asking(tc.want), allFit(tc.node), []float64{weight / 12})
				if current, _ := ByName(name); !tc.onlyClassic {
					checkScores(t, current, asking(tc.want), allFit(tc.node), []float64{weight / 12})
				}
			}
		})
	}
}
