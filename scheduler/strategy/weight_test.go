package strategy

import (
	"math"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A score counts steps: 1,000,001 for each point of weight, and one for each point of
// the tie-break. 1201 * 1,000,001 steps make 100.
func TestSpreadAndBinpack(t *testing.T) {
	type rank struct{ weight, tieBreak int }
	capacity := amount(4, 8*gib)
	failing := machine(capacity)
	failing.Health = 67
	exited := machine(capacity)
	exited.Add(&node.Container{Resources: capacity, Released: true})

	for _, tc := range []struct {
		name            string
		node            *node.Node
		want            node.Resources
		spread, binpack rank
	}{
		{
			name: "empty", node: machine(capacity), want: amount(1, 2*gib), // usage 25 + 25
			spread:  rank{1150, 1_000_000}, // 1000 + 200 - 50
			binpack: rank{1050, 0},         // 1000 + 50
		},
		{
			// 75 + 62.5 cut to 62
			name: "half full", node: machine(capacity, amount(1, gib), amount(1, 3*gib)), want: amount(1, gib),
			spread:  rank{1063, 999_998}, // 1000 + 200 - 137
			binpack: rank{1137, 2},       // 1000 + 137
		},
		{
			name: "CPU is not wanted", node: machine(capacity, amount(1, gib)), want: amount(0, gib), // 100 + 25
			spread:  rank{1075, 999_999}, // 1000 + 200 - 125
			binpack: rank{1125, 1},       // 1000 + 125
		},
		{
			name: "nothing is wanted", node: machine(capacity, amount(3, gib)), // 100 + 100
			spread:  rank{1000, 999_999}, // 1000 + 200 - 200
			binpack: rank{1200, 1},       // 1000 + 200
		},
		{
			name: "failing", node: failing, want: amount(1, 2*gib), // 25 + 25
			spread:  rank{820, 1_000_000}, // 670 + 200 - 50
			binpack: rank{720, 0},         // 670 + 50
		},
		{
			name: "an exited container only breaks ties", node: exited, want: amount(1, 2*gib), // 25 + 25
			spread:  rank{1150, 999_999},
			binpack: rank{1050, 1},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			for name, want := range map[string]rank{"spread": tc.spread, "binpack": tc.binpack} {
				p, _ := ByName(name)
				value := p.Prepare(asking(tc.want), allFit(tc.node))(tc.node)
				steps := int(math.Round(value / 100 * 1201 * 1_000_001))
				if got := (rank{steps / 1_000_001, steps % 1_000_001}); got != want {
					t.Errorf("%s scores %v, which is %+v; want %+v", name, value, got, want)
				}
			}
		})
	}
}
