package chaos

import (
	"slices"
	"testing"
	"time"
)

func TestPlan(t *testing.T) {
	const duration = 10 * time.Minute
	for seed := range uint64(20) {
		planned := plan(seed, duration)
		if !slices.Equal(planned, plan(seed, duration)) || slices.Equal(planned, plan(seed+1, duration)) {
			t.Errorf("seed %d does not decide the plan", seed)
		}
		kinds := group(planned, func(b plannedFault) string { return string(b.kind) })
		for _, kind := range []Kind{
			KillManager, PauseManager, CutManager, SeverManagers, SeverNode, KillAgent, PauseAgent,
			KillEngine, PauseEngine, CutNode,
		} {
			if len(kinds[string(kind)]) == 0 {
				t.Errorf("seed %d has no %q", seed, kind)
			}
		}
		for _, b := range planned {
			if b.lasts <= 0 || b.at+b.lasts > duration {
				t.Errorf("seed %d: %+v is not within the run", seed, b)
			}
		}
	}
}
