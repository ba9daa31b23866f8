package images

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/shoal-cluster/shoal/internal/resource/images/catalog"
	"github.com/shoal-cluster/shoal/internal/view"
)

func TestWriteOfUnknownTagsWaitsForCorrectionsOnItsNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tags tagger
		busy, idle := &view.Engine{ID: "busy"}, &view.Engine{ID: "idle"}
		const correction = time.Second
		time.AfterFunc(correction, tags.lock(busy, "app:1"))
		start := time.Now()

		tags.beginWrite(idle, anyTag)()
		equal(t, "the wait on another node", time.Since(start), 0)
		end := tags.beginWrite(busy, anyTag)
		equal(t, "waited for the correction", time.Since(start) >= correction, true)
		equal(t, "any tag may be moving", tags.mayBeWriting(busy, "other:1"), true)
		end()
		equal(t, "counts left", len(tags.writes.counts)+len(tags.corrections.counts), 0)
	})
}

func TestTagIsNotCorrectedWhileItIsBeingWritten(t *testing.T) {
	r := newRig(t)
	stale := r.write(r.n2, "app:1", "old")
	current := r.write(r.n1, "app:1", "new")
	tags := r.images.Provider.tagger

	end := tags.beginWrite(r.n2.Engine, "app:1")
	localID, err := r.choose("app:1").Provide(t.Context(), r.n2.Engine)
	check(t, err)
	equal(t, "the ID to use instead of the tag", localID, current.ID)
	equal(t, "the tag during the write", idOn(r.n2, "app:1"), stale.ID)
	end()

	corrected, err := tags.correct(t.Context(), catalog.HeldBy(r.n2.Engine, current.ID), "app:1", ifStale)
	check(t, err)
	equal(t, "corrected", corrected, true)
	equal(t, "the tag after the write", idOn(r.n2, "app:1"), current.ID)
}
