package strategy

import (
	"math/rand/v2"
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

func TestRandom(t *testing.T) {
	random, field := Random(7), allFit(&node.Node{}, &node.Node{})
	for _, tc := range []struct {
		name   string
		dryRun bool
		stream uint64 // each score is 100 times the next draw of PCG(7, stream)
	}{
		{"the first request", false, 1},
		{"a dry run foretells the second", true, 2},
		{"and so does another", true, 2},
		{"the second request", false, 2},
		{"the third request", false, 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			dice := rand.New(rand.NewPCG(7, tc.stream))
			field.DryRun = tc.dryRun
			checkScores(t, random, &node.Request{}, field, []float64{100 * dice.Float64(), 100 * dice.Float64()})
		})
	}
}
