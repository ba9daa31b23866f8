package strategy

import (
	"testing"

	"github.com/shoal-cluster/shoal/scheduler/node"
)

// The node has 2 CPUs and 2000 MiB. The request sets no limits, so it adds 0.1 and 200.
func TestMeasuredLoad(t *testing.T) {
	half := amount(1, 1000*mib)
	for _, tc := range []struct {
		name            string
		reserved, since []node.Resources // before and after the measurement
		measured        *node.Reading
		want            float64
	}{
		{name: "idle", measured: &node.Reading{}, want: 92.5},                     // (95 + 90) / 2
		{name: "busy", measured: &node.Reading{CPU: 0.75, Memory: 0.4}, want: 35}, // (20 + 50) / 2
		{name: "used up", measured: &node.Reading{CPU: 1, Memory: 0.4}, want: 25}, // (0 + 50) / 2
		// (95 + 90) / 2
		{name: "reserved but idle", reserved: []node.Resources{half}, measured: &node.Reading{}, want: 92.5},
		{name: "never measured", reserved: []node.Resources{half}, want: 42.5}, // (45 + 40) / 2
		// 1.3 and 1600: (35 + 20) / 2
		{name: "two came since", measured: &node.Reading{CPU: 0.5, Memory: 0.5}, since: []node.Resources{{}, {}}, want: 27.5},
	} {
		t.Run(tc.name, func(t *testing.T) {
			n := machine(amount(2, 2000*mib), tc.reserved...)
			if tc.measured != nil {
				n.SetLoad(*tc.measured)
			}
			for _, r := range tc.since {
				n.Add(&node.Container{Resources: r})
			}
			checkScores(t, MeasuredLoad(), &node.Request{}, allFit(n), []float64{tc.want})
		})
	}
}
