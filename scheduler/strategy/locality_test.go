package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// There are four nodes, of which the first and the last fit.
func TestImageLocality(t *testing.T) {
	for _, tc := range []struct {
		name    string
		size    int64
		holders int // counted from the first node
		want    []float64
	}{
		{"nobody has it", gib, 0, []float64{0, 0}},
		{"one has it", 1000 * mib, 1, []float64{23.23, 0}},             // 100 * (1000/4 - 23) / 977
		{"unfit holders count", 1000 * mib, 3, []float64{74.41, 0}},    // 100 * (1000*3/4 - 23) / 977
		{"all have it", 500 * mib, 4, []float64{48.82, 48.82}},         // 100 * (500 - 23) / 977
		{"too small to matter", 80 * mib, 1, []float64{0, 0}},          // 80/4 is raised to 23
		{"too large to matter more", 8000 * mib, 1, []float64{100, 0}}, // 8000/4 is cut to 1000
		{"size unknown", 0, 1, []float64{0, 0}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			nodes := []*node.Node{{}, {}, {}, {}}
			for _, n := range nodes[:tc.holders] {
				n.SetImages([]string{"redis:latest"})
			}
			req := &node.Request{Image: node.Image{Name: "redis", Refs: []string{"redis:latest"}, Size: tc.size}}
			checkScores(t, ImageLocality(), req, Field{All: nodes, Fitting: []*node.Node{nodes[0], nodes[3]}}, tc.want)
		})
	}
}
