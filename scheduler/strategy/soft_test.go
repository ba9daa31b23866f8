package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/internal/nodetest"
	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestSoftExpressions(t *testing.T) {
	a := &node.Node{Name: "a", Labels: map[string]string{"zone": "eu", "disk": "ssd"}}
	b := &node.Node{Name: "b", Labels: map[string]string{"zone": "eu"}}
	b.Add(&node.Container{Name: "db"})
	field := allFit(a, b, &node.Node{Name: "c"})

	for _, tc := range []struct {
		name string
		req  node.Request
		want []float64
	}{
		{"none", node.Request{}, nil},
		{"only hard ones", node.Request{Constraints: nodetest.Expressions(t, "zone==eu")}, nil},
		// 1/1, 0/1, 0/1
		{
			"hard ones do not count",
			node.Request{Constraints: nodetest.Expressions(t, "zone==eu", "disk==~ssd")},
			[]float64{100, 0, 0},
		},
		// 2/2, 1/2, 0/2
		{
			"two constraints",
			node.Request{Constraints: nodetest.Expressions(t, "zone==~eu", "disk==~ssd")},
			[]float64{100, 50, 0},
		},
		// 1/1, 0/1, 1/1
		{"a negated affinity", node.Request{Affinities: nodetest.Expressions(t, "container!=~db")}, []float64{100, 0, 100}},
		{
			"one of each kind",
			node.Request{
				Constraints: nodetest.Expressions(t, "zone==~eu"),
				Affinities:  nodetest.Expressions(t, "container==~db"),
				Whitelists:  nodetest.Expressions(t, "node==~a|b"),
			},
			[]float64{66.67, 100, 0}, // 2/3, 3/3, 0/3
		},
	} {
		t.Run(tc.name, func(t *testing.T) { checkScores(t, SoftExpressions(), &tc.req, field, tc.want) })
	}
}
