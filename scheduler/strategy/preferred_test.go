package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestPreferredNodes(t *testing.T) {
	field := allFit(&node.Node{ID: "1", Name: "a"}, &node.Node{ID: "2", Name: "b"})
	for _, tc := range []struct {
		name      string
		preferred map[string]bool
		want      []float64 // all or nothing
	}{
		{"none", nil, nil},
		{"one", map[string]bool{"2": true}, []float64{0, 100}},
		{"both, and they do not share the score", map[string]bool{"1": true, "2": true}, []float64{100, 100}},
		{"a name is no ID", map[string]bool{"a": true}, []float64{0, 0}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			checkScores(t, PreferredNodes(), &node.Request{Preferred: tc.preferred}, field, tc.want)
		})
	}
}
