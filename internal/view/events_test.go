package view_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestEventIsPublishedOnlyOnceTheMirrorShowsIt(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		release := r.wire.holdNext(listPath)
		r.create("web")
		advance(time.Second)
		expect(t, "events during the read", r.owner.eventNames(), nil)
		release()
		catchUp()
		r.act("web", "start")
		catchUp()
		must(t, r.sim.Exit("web", 0))
		catchUp()
		r.act("web", "rename?name=old")
		catchUp()
		r.remove("old")
		catchUp()
		expect(t, "events", r.owner.heard(), []heard{
			{"create web", states{"web": "created"}},
			{"start web", states{"web": "running"}},
			{"die web", states{"web": "exited"}},
			{"rename old", states{"old": "exited"}},
			{"destroy old", states{}},
		})
	})
}

func TestEventsResumeWithoutLossOrRepeat(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		r.create("before-the-first-connection")
		r.connect()
		var want []string
		create := func() {
			name := "c" + strconv.Itoa(len(want))
			r.create(name)
			want = append(want, "create "+name)
		}
		// The cut comes with an event on the wire, waiting for its read, and already published.
		for _, lead := range []time.Duration{0, time.Millisecond, time.Second} {
			create()
			<-time.After(lead)
			plugIn := r.wire.unplug()
			create()
			r.awaitState(view.Unhealthy)
			plugIn()
			r.awaitState(view.Healthy)
			create()
			catchUp()
		}
		expect(t, "events", r.owner.eventNames(), want)
	})
}

func TestChangeDuringTheFirstListingIsNotMissed(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		r.sim.Hang(simengine.Events) // an engine may subscribe well after it was asked to
		release := r.wire.holdNext(listPath)
		r.find()
		catchUp()
		r.create("web")
		release()
		catchUp()
		r.sim.Resume()
		catchUp()
		expect(t, "events", r.owner.heard(), []heard{{"create web", states{"web": "created"}}})
	})
}

func TestBurstOfEventsSharesOneRead(t *testing.T) {
	for _, size := range []int{10, 70} { // few enough to be listed by ID, and too many
		watch(t, func(t *testing.T, r *rig) {
			before, want := r.sim.Requests(simengine.ContainerList), states{}
			for i := range size {
				name := "c" + strconv.Itoa(i)
				r.create(name)
				r.act(name, "start")
				want[name] = "running"
			}
			catchUp()
			r.expectMirror(want)
			expect(t, "listings", r.sim.Requests(simengine.ContainerList)-before, 1)
			expect(t, "inspects", r.sim.Requests(simengine.ContainerInspect), size)
		})
	}
}

func TestEventNeedsNoReadIfOneHasFollowedIt(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.create("web")
		advance(time.Millisecond)
		must(t, r.Mirror.Refresh(t.Context(), id))
		catchUp()
		expect(t, "events", r.owner.eventNames(), []string{"create web"})
		expect(t, "inspects", r.sim.Requests(simengine.ContainerInspect), 1)
	})
}

func TestReadThatBeganBeforeAnEventDoesNotCountForIt(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.create("web")
		catchUp()
		release := r.wire.holdNext(listPath)
		earlier := inBackground(func() error { return r.Mirror.Refresh(t.Context(), id) })
		r.act("web", "start")
		advance(time.Millisecond)
		release()
		must(t, <-earlier)
		catchUp()
		r.expectMirror(states{"web": "running"})
	})
}

// Each health check makes such events.
func TestExecEventsCostNoRead(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		r.act("web", "start")
		catchUp()
		before := r.sim.Requests(simengine.ContainerInspect, simengine.ContainerList)
		r.directly("POST", "/containers/web/exec", `{"Cmd":["echo","hi"]}`)
		catchUp()
		expect(t, "events", r.owner.eventNames(), []string{"create web", "start web", "exec_create: echo hi web"})
		expect(t, "reads", r.sim.Requests(simengine.ContainerInspect, simengine.ContainerList)-before, 0)
	})
}

func TestHungInspectHoldsAnEventBackOnlyForSeconds(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.Hang(simengine.ContainerInspect)
		r.create("web")
		advance(4 * time.Second)
		expect(t, "events", r.owner.heard(), []heard{{"create web", states{"web": "created"}}})
		expect(t, "health", r.owner.healthHistory(), []int{100})
	})
}
