package chaos

import (
	"slices"
	"testing"
	"time"
)

func TestPlan(t *testing.T) {
	const duration = 10 * time.Minute
	for seed := range uint64(20) {
		blows := plan(seed, duration)
		if !slices.Equal(blows, plan(seed, duration)) || slices.Equal(blows, plan(seed+1, duration)) {
			t.Errorf("seed %d does not decide the plan", seed)
		}
		kinds := group(blows, func(b blow) string { return string(b.kind) })
		for _, kind := range []Kind{
			KillManager, PauseManager, CutManager, SeverManagers, SeverNode, KillAgent, PauseAgent,
			KillEngine, PauseEngine, CutNode,
		} {
			if len(kinds[string(kind)]) == 0 {
				t.Errorf("seed %d has no %q", seed, kind)
			}
		}
		for _, b := range blows {
			if b.lasts <= 0 || b.at+b.lasts > duration {
				t.Errorf("seed %d: %+v is not within the run", seed, b)
			}
		}
	}
}
