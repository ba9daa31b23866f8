package view_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/internal/view"
)

// flood pushes all earlier events out of the engine's history.
func (r *rig) flood() {
	for i := range 300 {
		r.directly("POST", fmt.Sprint("/images/busybox/tag?repo=noise&tag=", i), "")
	}
}

func TestLostEventsAreMadeUpOnce(t *testing.T) {
	for _, test := range []struct{ before, meanwhile, want string }{
		{"start", "stop", "die"},
		{"start", "remove", "die destroy"},
		{"", "start", "start"},
		{"", "remove", "destroy"},
		{"", "start stop", "start die"},
		{"start stop", "start stop", "start die"},
		{"start", "restart", "start"},
		{"start", "pause", "pause"},
		{"start pause", "unpause", "unpause"},
		{"", "rename?name=other", "rename"},
		{"start", "pause unpause", ""},
		{"start", "stop flood start", "start"}, // the last is the engine's own
		{"", "start flood stop", "die"},
	} {
		t.Run(test.before+" then "+test.meanwhile, func(t *testing.T) {
			watch(t, func(t *testing.T, r *rig) {
				id := r.create("web")
				do := func(actions string) {
					for action := range strings.FieldsSeq(actions) {
						switch action {
						case "remove":
							r.remove(id)
						case "flood":
							r.flood()
						default:
							r.act(id, action)
						}
						catchUp()
					}
				}
				do(test.before)
				catchUp()
				earlier, plugIn := len(r.owner.heard()), r.wire.unplug()
				r.awaitState(view.Unhealthy)
				if do(test.meanwhile); !strings.Contains(test.meanwhile, "flood") {
					r.flood()
				}
				plugIn()
				advance(3 * relistEvery)

				var heard []string
				for _, event := range r.owner.eventNames()[earlier:] {
					if action := strings.Fields(event)[0]; !slices.Contains([]string{"kill", "stop"}, action) {
						heard = append(heard, action)
					}
				}
				expect(t, "events", strings.Join(heard, " "), test.want)
			})
		})
	}
}

func TestNameIsHeardToBeFreedBeforeItIsTakenAgain(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		plugIn := r.wire.unplug()
		r.remove("web")
		r.create("web")
		r.sim.Restart()
		plugIn()
		advance(time.Minute)
		expect(t, "events", r.owner.eventNames(), []string{"create web", "destroy web", "create web"})
	})
}

func TestListingTellsOfWhatALiveStreamDropped(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.DropEvents(true)
		r.create("web")
		r.act("web", "start")
		advance(relistEvery + time.Minute)
		expect(t, "events", r.owner.eventNames(), []string{"create web", "start web"})
	})
}

func TestNoEventIsMadeUpFromAMirrorThatIsBehind(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		r.act("web", "start")
		catchUp()
		r.sim.DropEvents(true)
		r.create("other") // so that the listing leaves something to tell
		must(t, r.Mirror.Relist(t.Context()))
		r.sim.DropEvents(false)
		r.wire.rewrite(listPath, func(string) string { return "garbled" })
		must(t, r.sim.Exit("web", 0))
		advance(10 * time.Second)
		expect(t, "events", r.owner.eventNames(), []string{"create web", "start web", "die web", "create other"})
	})
}

func TestNoEventIsMadeUpForTheHealthOfAPausedContainer(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		r.act("web", "start")
		must(t, r.sim.SetHealth("web", "healthy"))
		for _, action := range []string{"pause", "unpause"} {
			catchUp()
			r.act("web", action)
			advance(2 * relistEvery)
		}
		expect(t, "events", r.owner.eventNames(),
			[]string{"create web", "start web", "health_status: healthy web", "pause web", "unpause web"})
	})
}

func TestStartIsNotToldAgainAfterASlowInspect(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		release := r.wire.holdNext(inspectPath)
		r.act("web", "start")
		advance(time.Second)
		releaseRetry := r.wire.holdNext(inspectPath)
		advance(5 * time.Second)
		release()
		releaseRetry()
		advance(2 * relistEvery)
		expect(t, "events", r.owner.eventNames(), []string{"create web", "start web"})
	})
}
