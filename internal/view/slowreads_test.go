package view_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestNoSlowReadHoldsEventsBackForLong(t *testing.T) {
	for name, stall := range map[string]func(*rig){
		"the list of images": func(r *rig) {
			r.sim.Hang("GET /images/json")
			r.directly("POST", "/images/busybox/tag?repo=app&tag=v1", "")
		},
		"the list of containers": func(r *rig) { r.sim.Hang(simengine.ContainerList) },
		"many inspects": func(r *rig) {
			r.sim.Hang(simengine.ContainerInspect)
			for i := range 40 {
				r.create("c" + strconv.Itoa(i))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				stall(r)
				r.create("web")
				began := time.Now()
				for len(r.owner.heard()) == 0 && time.Since(began) < time.Hour {
					advance(time.Second)
				}
				if held := time.Since(began); held > 10*time.Second {
					t.Errorf("the event was held back for %s", held)
				}
			})
		})
	}
}

func TestSlowInspectDoesNotHideWhatAContainerHolds(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.Hang(simengine.ContainerInspect)
		r.directly("POST", "/containers/create?name=web", `{"Image":"busybox","HostConfig":{"Memory":1073741824}}`)
		advance(5 * time.Second)
		r.sim.Resume()
		catchUp()
		expect(t, "its memory", r.container("web").Limits.Memory, 1<<30)
	})
}

func TestFailedReadBringsTheNextListingForward(t *testing.T) {
	for _, path := range []string{listPath, inspectPath} {
		watch(t, func(_ *testing.T, r *rig) {
			r.wire.rewrite(path, func(string) string { return "garbled" })
			r.create("web")
			catchUp()
			r.expectMirror(states{})
			r.wire.rewrite(path, func(answer string) string { return answer })
			advance(time.Minute)
			r.expectMirror(states{"web": "created"})
		})
	}
}

func TestReadsThatKeepFailingBringOnEverFewerListings(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.Hang(simengine.ContainerInspect)
		r.create("web")
		advance(time.Hour)
		before := r.sim.Requests(simengine.ContainerList)
		advance(3 * relistEvery)
		if lists := r.sim.Requests(simengine.ContainerList) - before; lists > 3 {
			t.Errorf("%d listings in the time of three", lists)
		}
	})
}
