package view_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/docker/go-connections/nat"

	"github.com/shoal-cluster/shoal/internal/engine"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
	"github.com/shoal-cluster/shoal/internal/view"
)

func (r *rig) runWebOn(hostPort string) {
	r.t.Helper()
	r.directly("POST", "/containers/create?name=web",
		`{"Image":"busybox","Cmd":["top"],"HostConfig":{"PortBindings":{"80/tcp":[{"HostPort":"`+hostPort+`"}]}}}`)
	r.act("web", "start")
	catchUp()
}

func TestSlowReadDoesNotUndoLaterNews(t *testing.T) {
	reads := map[string]func(context.Context, *rig, string) error{
		"refresh": func(ctx context.Context, r *rig, id string) error { return r.Mirror.Refresh(ctx, id) },
		"relist":  func(ctx context.Context, r *rig, _ string) error { return r.Mirror.Relist(ctx) },
	}
	lastCalls := map[string]string{"refresh": listPath, "relist": inspectPath}
	for _, tc := range []struct {
		name string
		news func(r *rig, id string)
		want states
	}{
		{"a later read", func(r *rig, id string) {
			r.act(id, "rename?name=renamed")
			must(r.t, r.Mirror.Refresh(r.t.Context(), id))
		}, states{"renamed": "running"}},
		{"a later read that finds it gone", func(r *rig, id string) {
			r.remove(id)
			must(r.t, r.Mirror.Refresh(r.t.Context(), id))
		}, states{}},
		{"a removal", func(r *rig, id string) { r.Mirror.Forget(id) }, states{}},
		{"a new container", func(r *rig, _ string) {
			must(r.t, r.Mirror.Refresh(r.t.Context(), r.create("new")))
		}, states{"web": "running", "new": "created"}},
	} {
		for kind, read := range reads {
			t.Run(kind+" against "+tc.name, func(t *testing.T) {
				watch(t, func(t *testing.T, r *rig) {
					id := r.create("web")
					catchUp()
					r.sim.DropEvents(true) // or they would repair the damage
					r.act(id, "start")

					release := r.wire.holdNext(lastCalls[kind])
					slow := inBackground(func() error { return read(t.Context(), r, id) })
					tc.news(r, id)
					release()
					must(t, <-slow)
					r.expectMirror(tc.want)
				})
			})
		}
	}
}

func TestContainerRemovedDuringItsFirstReadNeverAppears(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.sim.DropEvents(true)
		id := r.create("web")
		r.sim.DropEvents(false)
		release := r.wire.holdNext(listPath)
		slow := inBackground(func() error { return r.Mirror.Refresh(t.Context(), id) })
		r.remove(id)
		catchUp()
		release()
		must(t, <-slow)
		r.expectMirror(states{})
	})
}

func TestTimedListingRepairsWhatEventsMissed(t *testing.T) {
	watch(t, func(_ *testing.T, r *rig) {
		r.create("changed")
		r.create("removed")
		catchUp()
		r.sim.DropEvents(true)
		r.act("changed", "start")
		r.remove("removed")
		r.create("added")
		advance(relistEvery)
		r.expectMirror(states{"changed": "running", "added": "created"})
	})
}

func TestListingInspectsOnlyWhatHasChanged(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.runWebOn("8080")
		r.sim.DropEvents(true)
		inspectsAfter := func(change func()) int {
			before := r.sim.Requests(simengine.ContainerInspect)
			change()
			must(t, r.Mirror.Relist(t.Context()))
			return r.sim.Requests(simengine.ContainerInspect) - before
		}
		listMounts := func(mounts string) func() {
			return func() {
				r.wire.rewrite(listPath, strings.NewReplacer(`"Mounts":[]`, `"Mounts":`+mounts).Replace)
			}
		}
		expect(t, "inspects as the status ages", inspectsAfter(func() { advance(5 * time.Minute) }), 0)
		expect(t, "inspects for new health", inspectsAfter(func() { must(t, r.sim.SetHealth("web", "unhealthy")) }), 1)
		expect(t, "inspects for new mounts", inspectsAfter(listMounts(`[{"Name":"a"},{"Name":"b"}]`)), 1)
		expect(t, "inspects for shuffled mounts", inspectsAfter(listMounts(`[{"Name":"b"},{"Name":"a"}]`)), 0)
	})
}

func TestQuietEngineTroublesItsOwnerWithNothing(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.runWebOn("8080")
		before := r.owner.changeCount()
		advance(time.Minute)
		must(t, r.Mirror.Relist(t.Context()))
		expect(t, "changes", r.owner.changeCount()-before, 0)
	})
}

func TestListingsComeRoundToLimitsThatChangedUnseen(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		r.sim.DropEvents(true)
		r.directly("POST", "/containers/web/update", `{"Memory":67108864}`)
		advance(2 * relistEvery)
		expect(t, "limits", r.container("web").Limits, engine.Limits{Memory: 64 << 20})
	})
}

func TestReconnectFindsLimitsThatChangedUnseen(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		r.sim.DropEvents(true)
		r.directly("POST", "/containers/web/update", `{"Memory":67108864}`)
		r.connect()
		expect(t, "limits", r.container("web").Limits, engine.Limits{Memory: 64 << 20})
	})
}

func TestHungInspectLeavesTheLastDetailsUntilTheNextListing(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		must(t, r.sim.Preload(simengine.Container{Name: "web", Memory: 64 << 20}))
		r.connect()
		r.sim.DropEvents(true)
		must(t, r.sim.Exit("web", 3))
		r.sim.Hang(simengine.ContainerInspect)
		must(t, r.Mirror.Relist(t.Context()))
		r.expectMirror(states{"web": "exited"})
		expect(t, "limits", r.container("web").Limits, engine.Limits{Memory: 64 << 20})

		r.sim.Resume()
		must(t, r.Mirror.Relist(t.Context()))
		expect(t, "the exit code", r.container("web").State.ExitCode, 3)
	})
}

func TestHungInspectDoesNotKeepAnEngineOut(t *testing.T) {
	simulate(t, simengine.Options{}, func(_ *testing.T, r *rig) {
		r.create("stuck")
		r.sim.Hang(simengine.ContainerInspect)
		r.connect()
		r.expectMirror(states{"stuck": "created"})
	})
}

func TestGarbledListIsNotAnEmptyEngine(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.create("web")
		catchUp()
		for _, answer := range []string{``, `null`, `{}`, `[{"Id":"cut short`} {
			r.wire.rewrite(listPath, func(string) string { return answer })
			if err := r.Mirror.Relist(t.Context()); err == nil {
				t.Errorf("%q was taken for a list", answer)
			}
			r.expectMirror(states{"web": "created"})
		}
	})
}

func TestLinkNamesAreKeptApartFromTheName(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(listPath, strings.NewReplacer(`["/db"]`, `["/web/database","/db"]`).Replace)
		r.create("db")
		catchUp()
		expect(t, "link names", r.container("db").LinkNames, []string{"web/database"})
	})
}

func TestCounts(t *testing.T) {
	simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
		must(t, r.sim.Preload([]simengine.Container{{}, {Name: "paused"}, {State: "created"}, {State: "exited"}}...))
		r.act("paused", "pause")
		r.connect()
		expect(t, "counts", r.Mirror.Counts(), view.Counts{Running: 1, Paused: 1, Stopped: 2})
	})
}

func TestHostPortsAreThoseInUseOrElseThoseAskedFor(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.runWebOn("8000-8010")
		expect(t, "while running", r.container("web").HostPorts,
			nat.PortMap{"80/tcp": {{HostIP: "0.0.0.0", HostPort: "8000"}}})
		must(t, r.sim.Exit("web", 0))
		catchUp()
		expect(t, "once exited", r.container("web").HostPorts, nat.PortMap{"80/tcp": {{HostPort: "8000-8010"}}})
	})
}

var timestamp = regexp.MustCompile(`2\d{3}-\d\d-\d\dT[\d:.]+Z`)

// setClock makes the engine's clock seem off by the given amount.
func (r *rig) setClock(off time.Duration) {
	r.wire.rewrite(`/info$|`+inspectPath, func(answer string) string {
		return timestamp.ReplaceAllStringFunc(answer, func(text string) string {
			at, _ := time.Parse(time.RFC3339Nano, text)
			return at.Add(off).Format(time.RFC3339Nano)
		})
	})
}

func TestContainersTimesAreOnOurClock(t *testing.T) {
	for _, tc := range []struct {
		name      string
		off, want time.Duration
	}{
		{"an hour behind", -time.Hour, 0},
		{"an hour ahead", time.Hour, 0},
		{"too little to tell from a slow answer", 4 * time.Second, 4 * time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			simulate(t, simengine.Options{}, func(t *testing.T, r *rig) {
				must(t, r.sim.Preload(simengine.Container{Name: "web"}))
				began := time.Now()
				r.setClock(tc.off)
				r.connect()
				web := r.container("web")
				expect(t, "the error in Created", web.Created.Sub(began).Round(time.Second), tc.want)
				expect(t, "the error in StartedAt", web.State.StartedAt.Sub(began).Round(time.Second), tc.want)
				expect(t, "FinishedAt", web.State.FinishedAt, time.Time{})
			})
		})
	}
}

func TestEventsResumeFromAClockThatWasSetBack(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.setClock(-time.Hour)
		engineTime := time.Now().Add(-time.Hour)
		r.connect()
		since, err := time.ParseDuration(r.wire.lastCall("/events").Query().Get("since") + "s")
		must(t, err)
		expect(t, "since", time.Unix(0, int64(since)), engineTime)
	})
}

func TestReadThatBeganLaterButAskedEarlierDoesNotUndoNews(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.create("web")
		catchUp()
		r.sim.DropEvents(true) // or they would repair the damage
		refresh := func() error { return r.Mirror.Refresh(t.Context(), id) }

		releaseFirst := r.wire.holdNext(inspectPath)
		first := inBackground(refresh)
		releaseSecond := r.wire.holdNext(listPath)
		second := inBackground(refresh)
		r.act(id, "rename?name=renamed")
		releaseFirst()
		must(t, <-first)
		releaseSecond()
		must(t, <-second)
		r.expectMirror(states{"renamed": "created"})
	})
}
