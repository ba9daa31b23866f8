package node

import "testing"

func TestOvercommit(t *testing.T) {
	for _, tc := range []struct {
		fraction                   float64
		cpus, wantCPUs, wantMemory int64 // memory starts at 1000
	}{
		{0, 4, 4, 1000},
		{0.05, 19, 19, 1050},  // 0.95 of a CPU is none
		{0.05, 20, 21, 1050},  // 20 * 5 / 100 = 1
		{0.059, 20, 21, 1050}, // 5.9% is 5%
		{0.29, 100, 129, 1290},
		{-0.25, 6, 5, 750}, // -1.5 CPUs is -1
	} {
		got := Resources{NanoCPUs: tc.cpus * nanosPerCPU, Memory: 1000}.Overcommit(tc.fraction)
		if want := (Resources{NanoCPUs: tc.wantCPUs * nanosPerCPU, Memory: tc.wantMemory}); got != want {
			t.Errorf("%d CPUs at %v: got %+v, want %+v", tc.cpus, tc.fraction, got, want)
		}
	}
}
