package discovery

import (
	"math"
	"testing"
)

func TestAttemptsOnAManager(t *testing.T) {
	tests := []struct {
		name   string
		agents int
		each   situation
		want   float64 // attempts a round, by all the agents together
	}{
		{"a new agent", 1, situation{round: 1, live: 1}, 1},
		{"two agents that lost it", 2, situation{live: 2, lost: 1}, 2},
		{"3,000 that lost it", 3000, situation{live: 3000, lost: 1}, 4},
		{"3,000 that have another", 3000, situation{live: 3001, lost: 1, hasManager: true}, 0.27}, // 4 / 15
		{"3,000 that lost everyone", 3000, situation{live: 1, lost: maxLost}, 46.7},               // 3000 × 4 / 257
		{"3,000 that have long waited for a first", 3000, situation{round: 600, live: 1}, 300},
	}
	for _, tt := range tests {
		if got := float64(tt.agents) * tt.each.managerRate(); math.Abs(got-tt.want) > 0.01 {
			t.Errorf("%s: %.2f attempts a round, want %.2f", tt.name, got, tt.want)
		}
	}
}

func TestAllowanceKeepsItsRate(t *testing.T) {
	a, turns := newAllowance(), 0
	for range 80 {
		if a.due(1.0 / 8) {
			turns++
		}
	}
	if turns != 10 {
		t.Errorf("%d turns, want 10", turns)
	}
}
