package view_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

func (r *rig) expectStatus(state view.State, complaint string) {
	r.t.Helper()
	if s := r.Status(); s.State != state || s.Err == nil || !strings.Contains(s.Err.Error(), complaint) {
		r.t.Errorf("the engine is %s with error %v, want %s with %q", s.State, s.Err, state, complaint)
	}
}

func TestHealthFallsByThirdsAndReturnsAtOnce(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.Hang()
		r.awaitState(view.Unhealthy)
		r.expectStatus(view.Unhealthy, "no answer to a ping within 4s")
		r.sim.Resume()
		r.awaitState(view.Healthy)
		expect(t, "health", r.owner.healthHistory(), []int{100, 67, 34, 0, 100}) // 100 - failures*100/3
		must(t, r.Status().Err)
	})
}

func TestOnlyFailuresInARowAddUp(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		health := func() int { return r.Status().Health }
		for range 2 {
			r.sim.Hang()
			await.Equal(t, "health", 34, health)
			r.sim.Resume()
			await.Equal(t, "health", 100, health)
		}
		expect(t, "health", r.owner.healthHistory(), []int{100, 67, 34, 100, 67, 34, 100})
	})
}

func TestEngineIsPendingUntilItHasBeenReadInFull(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		r.create("web")
		r.sim.Hang("GET /images/json")
		r.find()
		advance(time.Minute)
		expect(t, "the state", r.Status().State, view.Pending)
		r.sim.Resume()
		r.awaitState(view.Healthy)
		r.expectMirror(states{"web": "created"})
		expect(t, "images", len(r.Mirror.Images()), 1)
	})
}

func TestUnfitEngineStaysPendingAndSaysWhy(t *testing.T) {
	for complaint, options := range map[string]simengine.Options{
		"has API 1.39, and Shoal needs 1.40": {Version: "18.09.9", APIVersion: "1.39"},
		"a cluster's manager":                {Version: "swarm/1.2.9"},
	} {
		simulate(t, options, func(_ *testing.T, r *rig) {
			r.find()
			advance(time.Minute)
			r.expectStatus(view.Pending, complaint)
		})
	}
}

func TestEngineIsNotCalledUntilItsOwnerAdmitsIt(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		r.owner.admit(nil, errors.New("uninvited"))
		r.find()
		advance(time.Minute)
		r.expectStatus(view.Pending, "uninvited")
		expect(t, "calls", r.sim.Requests(), 0)
		r.owner.admit(nil, nil)
		r.awaitState(view.Healthy)
	})
}

func TestLostEngineKeepsItsContainersAndIsLeftAloneUntilFound(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		r.Watcher.Lost(errors.New("host is gone"))
		r.expectStatus(view.Unhealthy, "host is gone")

		before := r.sim.Requests()
		advance(2 * relistEvery)
		expect(t, "calls to a lost engine", r.sim.Requests()-before, 0)
		r.expectMirror(states{"web": "created"})

		r.connect()
		expect(t, "health", r.owner.healthHistory(), []int{100, 0, 100})
	})
}

func TestMoveIsNoFailureAndShowsInTheContainersPorts(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.runWebOn("8080")
		r.findAt("192.0.2.2:2375")
		catchUp()
		expect(t, "the port's address", r.container("web").Listed("Ports.0.IP").Str, "192.0.2.2")
		expect(t, "health", r.owner.healthHistory(), []int{100})
	})
}

func TestEndOfRunTakesBackAllThatWasReported(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.create("web")
		catchUp()
		release := r.wire.holdNext(listPath)
		late := inBackground(func() error { return r.Mirror.Refresh(t.Context(), id) })
		changedAt := r.Mirror.ChangedAt()
		r.stop()
		release()
		<-late
		catchUp()

		r.expectMirror(states{})
		expect(t, "images", len(r.owner.images), 0)
		expect(t, "counts", r.Mirror.Counts(), view.Counts{})
		expect(t, "the time of the last change", r.Mirror.ChangedAt(), changedAt)
		r.expectStatus(view.Unhealthy, view.ErrStopped.Error())
		expect(t, "open streams", r.sim.OpenStreams(), 0)
	})
}

var errReported = errors.New("reported as gone")

func TestMissedEngineStaysInUseUntilItsFirstFailure(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.Watcher.MaybeLost(errReported)
		advance(time.Minute)
		r.create("web")
		catchUp()
		r.expectMirror(states{"web": "created"})

		defer r.wire.unplug()()
		r.awaitState(view.Unhealthy)
		r.expectStatus(view.Unhealthy, errReported.Error())
		expect(t, "health", r.owner.healthHistory(), []int{100, 0})
		expect(t, "its being present", r.Watcher.Present(), false)
	})
}

func TestMissedEngineIsPingedAtOnce(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		defer r.wire.unplug()()
		r.Watcher.MaybeLost(errReported)
		advance(2100 * time.Millisecond)
		r.expectStatus(view.Unhealthy, errReported.Error())
	})
}

func TestMissedEngineThatIsFoundRecoversFromFailures(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		r.Watcher.MaybeLost(errReported)
		r.find()
		catchUp()
		plugIn := r.wire.unplug()
		r.awaitState(view.Unhealthy)
		plugIn()
		r.awaitState(view.Healthy)
	})
}
