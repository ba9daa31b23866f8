package view_test

import (
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const imageInspect simengine.Route = "GET /images/{name}/json"

func TestNewTagIsMirroredWithoutInspectingTheImageAgain(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		was, inspects := r.Mirror.Images()[0], r.sim.Requests(imageInspect)
		r.directly("POST", "/images/busybox/tag?repo=web&tag=v1", "")
		catchUp()
		expect(t, "tags", r.Mirror.Images()[0].Tags, []string{"busybox:latest", "web:v1"})
		expect(t, "the earlier reading's tags", was.Tags, []string{"busybox:latest"})
		expect(t, "inspects", r.sim.Requests(imageInspect)-inspects, 0)
	})
}

func TestImageNamesAreShortAndNeverNone(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		id := r.Mirror.Images()[0].ID
		r.wire.rewrite(`/images/json$`, func(string) string {
			return `[{"Id":"` + id + `","RepoTags":["<none>:<none>","docker.io/library/web:v1"],` +
				`"RepoDigests":["<none>@<none>"]}]`
		})
		must(t, r.Mirror.RefreshImages(t.Context()))
		expect(t, "names", r.Mirror.Images()[0].Names(), []string{"web:v1", id})
	})
}

func TestImageThatVanishesBeforeItsInspectIsLeftOut(t *testing.T) {
	watch(t, func(t *testing.T, r *rig) {
		r.wire.rewrite(`/images/json$`, func(list string) string { return `[{"Id":"sha256:0000000000000000"},` + list[1:] })
		must(t, r.Mirror.RefreshImages(t.Context()))
		expect(t, "images", len(r.Mirror.Images()), 1)
	})
}
