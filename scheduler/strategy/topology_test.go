package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// A node scores (most + least - its crowd) / most. With one key, the weight of a member cancels out.
func TestTopologySpread(t *testing.T) {
	zone := []string{"zone"}
	for _, tc := range []struct {
		name   string
		spread []string
		sites  []site
		want   []float64
	}{
		{"not asked for", nil, []site{{zone: "a", members: 1}}, nil},
		{"the first member", zone, []site{{zone: "a"}, {zone: "b"}}, []float64{100, 100}},
		{
			"zones of 4, 2 and 1", zone,
			[]site{{zone: "a", members: 4}, {zone: "a"}, {zone: "b", members: 2}, {zone: "c", members: 1}},
			[]float64{25, 25, 75, 100}, // (5-4)/4, (5-4)/4, (5-2)/4, (5-1)/4
		},
		{
			"a full node's members count", zone,
			[]site{{zone: "a", members: 2, unfit: true}, {zone: "a"}, {zone: "b", members: 1}},
			[]float64{50, 100}, // (3-2)/2, (3-1)/2
		},
		{
			"a zone with no room sets no bounds", zone,
			[]site{{zone: "c", unfit: true}, {zone: "a", members: 2}, {zone: "b", members: 1}},
			[]float64{50, 100}, // (3-2)/2, (3-1)/2
		},
		{
			"a node without the label", zone,
			[]site{{}, {zone: "a", members: 3}},
			[]float64{0, 100}, // nothing, (6-3)/3
		},
		{"no node has the label", zone, []site{{members: 1}, {}}, []float64{0, 0}},
		{
			"over the nodes",
			[]string{"node"},
			[]site{{members: 2}, {members: 1}, {}},
			[]float64{0, 50, 100}, // (2-2)/2, (2-1)/2, (2-0)/2
		},
		{
			// A member weighs ln(2+2) = 1.3863 in a zone, and ln(3+2) = 1.6094 in a rack.
			// The crowds are 2*1.3863 + 2*1.6094 = 5.9915, 2*1.3863 = 2.7726, and 2.9957.
			"two keys",
			[]string{"zone", "rack"},
			[]site{{zone: "a", rack: "1", members: 2}, {zone: "a", rack: "2"}, {zone: "b", rack: "3", members: 1}, {zone: "b"}},
			[]float64{46.28, 100, 96.28, 0}, // 2.7726/5.9915, 5.9915/5.9915, 5.7683/5.9915, no rack
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			req := &node.Request{Container: node.Container{Group: "web"}, Spread: tc.spread}
			checkScores(t, TopologySpread(), req, fieldOf(tc.sites), tc.want)
		})
	}
}
