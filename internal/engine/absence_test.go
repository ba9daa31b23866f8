package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
)

var errReported = errors.New("reported as gone")

func TestMissedEngineStaysInUseUntilItsFirstFailure(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.Missed(errReported)
		advance(time.Minute)
		r.create("web")
		settle()
		r.expectMirror(states{"web": "created"})

		defer r.wire.unplug()()
		r.awaitState(engine.Unhealthy)
		r.expectStatus(engine.Unhealthy, errReported.Error())
		expect(t, "health", r.owner.healthHistory(), []int{100, 0})
		expect(t, "its being present", r.Present(), false)
	})
}

func TestMissedEngineIsPingedAtOnce(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		defer r.wire.unplug()()
		r.Missed(errReported)
		advance(2100 * time.Millisecond)
		r.expectStatus(engine.Unhealthy, errReported.Error())
	})
}

func TestMissedEngineThatIsFoundRecoversFromFailures(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		r.Missed(errReported)
		r.find()
		settle()
		plugIn := r.wire.unplug()
		r.awaitState(engine.Unhealthy)
		plugIn()
		r.awaitState(engine.Healthy)
	})
}
