package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// The comment on each case gives the shares of CPU and memory with the request on the node.
func TestRequestedShares(t *testing.T) {
	capacity, unset := amount(4, 8*gib), node.Resources{}
	exited := machine(capacity)
	exited.Add(&node.Container{Resources: capacity, Released: true})

	for _, tc := range []struct {
		name                  string
		node                  *node.Node
		want                  node.Resources
		least, most, balanced float64
	}{
		{
			name: "even", node: machine(capacity), want: amount(1, 2*gib), // 1/4, 2/8
			least:    75,  // (75 + 75) / 2
			most:     25,  // (25 + 25) / 2
			balanced: 100, // 100 - |25 - 25|
		},
		{
			name: "more CPU", node: machine(capacity, amount(2, gib)), want: amount(1, gib), // 3/4, 2/8
			least:    50, // (25 + 75) / 2
			most:     50, // (75 + 25) / 2
			balanced: 50, // 100 - |75 - 25|
		},
		{
			name: "more memory", node: machine(capacity, amount(0.5, 6*gib)), want: amount(0.5, gib), // 1/4, 7/8
			least:    43.75, // (75 + 12.5) / 2
			most:     56.25, // (25 + 87.5) / 2
			balanced: 37.5,  // 100 - |25 - 87.5|
		},
		{
			name: "no limits count as 0.1 CPU and 200 MiB", node: machine(amount(1, 1000*mib), unset, unset), // 0.3/1, 600/1000
			least:    55, // (70 + 40) / 2
			most:     45, // (30 + 60) / 2
			balanced: 70, // 100 - |30 - 60|
		},
		{
			name: "memory used up", node: machine(capacity, amount(2, 7*gib)), want: amount(1, gib), // 3/4, 8/8
			least:    12.5, // (25 + 0) / 2
			most:     87.5, // (75 + 100) / 2
			balanced: 0,
		},
		{
			name: "estimates past the capacity", node: machine(amount(1, 300*mib), unset), // 0.2/1, 400/300 cut to 1
			least:    40, // (80 + 0) / 2
			most:     60, // (20 + 100) / 2
			balanced: 0,
		},
		{
			name: "no capacity", node: machine(unset), // both count as full
			least: 0, most: 100, balanced: 0,
		},
		{
			name: "an exited container holds nothing", node: exited, want: amount(1, 2*gib), // 1/4, 2/8
			least: 75, most: 25, balanced: 100,
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req, field := asking(tc.want), allFit(tc.node)
			checkScores(t, LeastRequested(), req, field, []float64{tc.least})
			checkScores(t, MostRequested(), req, field, []float64{tc.most})
			checkScores(t, BalancedAllocation(), req, field, []float64{tc.balanced})
		})
	}
}
