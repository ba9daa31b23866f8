package view_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestFailingNodeIsTriedAgainAfterLongerAndLongerPauses(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		odd := &engine.RefusalError{Status: http.StatusInternalServerError, Message: "odd"}
		r.Breaker.Failed(view.Start, odd)
		expect(t, "after one failure", r.Status().Condition(), "Healthy")
		r.Breaker.Failed(view.Start, odd)
		for _, seconds := range []int{30, 60, 120, 240, 240} {
			advance(time.Duration(seconds-1) * time.Second)
			expect(t, "in the pause", r.Status().Condition(), "Failing")
			advance(time.Second)
			expect(t, "on trial", r.Status().Condition(), "Healthy")
			r.Breaker.Chosen()
		}

		r.Breaker.Succeeded(view.Create, time.Now())
		expect(t, "after a create", r.Status().Condition(), "Failing")
		r.Breaker.Succeeded(view.Start, time.Now())
		expect(t, "after a start", r.Status().Problem() == nil && r.TakesWork(), true)
	})
}

func TestUnansweredStartCountsAsHung(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		c, began := r.container("web"), time.Now()
		ended := c.TimeStart()
		advance(19 * time.Second)
		expect(t, "after 19 s", r.Status().Condition(), "Healthy")
		advance(time.Second)
		expect(t, "after 20 s", r.Status().Condition(), "Failing")
		ended(nil)
		c.JudgeStart(began, nil)
		expect(t, "after its late answer", r.Status().Condition(), "Failing")
	})
}

func TestAbandonedStartCountsOnlyIfItIsStillUnderWay(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		r.container("web").TimeStart()(context.Canceled)
		advance(25 * time.Second)
		expect(t, "with the container free", r.Status().Condition(), "Healthy")

		r.sim.Hang(simengine.ContainerInspect)
		r.container("web").TimeStart()(context.Canceled)
		advance(25 * time.Second)
		expect(t, "with the container locked", r.Status().Condition(), "Failing")
	})
}

func TestUnansweredCreateCountsAsHung(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.Breaker.TimeCreate()()
		advance(time.Minute)
		expect(t, "after an answer", r.Status().Condition(), "Healthy")
		r.Breaker.TimeCreate()
		advance(20 * time.Second)
		expect(t, "without one", r.Status().Condition(), "Failing")
	})
}
