package engine_test

import "testing"

func TestReadThatBeganLaterButAskedEarlierDoesNotUndoNews(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.create("web")
		settle()
		r.sim.DropEvents(true) // or they would repair the damage
		refresh := func() error { return r.Refresh(t.Context(), id) }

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
