package images

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/docker/docker/api/types/filters"
	"github.com/tidwall/gjson"

	"github.com/shoal-cluster/shoal/internal/engine"
)

// tagsListed returns the tags of the listed images that match a pattern.
func (r *rig) tagsListed(pattern string) string {
	r.t.Helper()
	summaries, err := r.images.Lister.List(filters.NewArgs(filters.Arg("reference", pattern)), false)
	check(r.t, err)
	var tags []string
	for _, summary := range summaries {
		tags = append(tags, gjson.Get(summary, "RepoTags").Raw)
	}
	return fmt.Sprint(tags)
}

func TestImageIsListedOnceWithTheTagsOfTheCluster(t *testing.T) {
	r := newRig(t)
	r.write(r.n1, "app:1", "app")
	check(t, r.images.Writer.Tag(t.Context(), "app:1", "app:2"))
	r.provide(r.n2, "app:2")
	equal(t, "all tags", r.tagsListed("app"), `[["app:1","app:2"]]`)
	equal(t, "one tag", r.tagsListed("app:2"), `[["app:2"]]`)
}

func TestReferenceFilterTakesAPatternOfFullNames(t *testing.T) {
	r := newRig(t)
	r.write(r.n1, "app:1", "app")
	for _, pattern := range []string{"docker.io/library/app", "docker.io/*/a*p", "docker.io/library/app:[0-9]"} {
		equal(t, pattern, r.tagsListed(pattern), `[["app:1"]]`)
	}
	equal(t, "a pattern for names with three parts", r.tagsListed("*/*/*"), "[]")
}

func TestEveryCopyGoesWithTheLastTag(t *testing.T) {
	r := newRig(t)
	app := r.write(r.n1, "app:1", "app")
	r.provide(r.n2, "app:1")
	check(t, r.images.Writer.Tag(t.Context(), "app:1", "app:2"))
	_, err := r.images.Remover.Remove(t.Context(), app.ID, RemoveOptions{})
	wantError(t, err, "(must be forced) - image is referenced in multiple repositories")

	_, err = r.images.Remover.Remove(t.Context(), "app:1", RemoveOptions{})
	check(t, err)
	equal(t, "the copy on n2, which had only the removed tag", idOn(r.n2, "app:2"), app.ID)
	report, err := r.images.Remover.Remove(t.Context(), "app:2", RemoveOptions{})
	check(t, err)
	equal(t, "deleted", report[len(report)-1].Deleted, app.ID)
	equal(t, "copies left", idOn(r.n1, app.ID)+idOn(r.n2, app.ID), "")
}

func TestPruneGoesByTheTagsOfTheCluster(t *testing.T) {
	r := newRig(t)
	old := r.write(r.n2, "app:1", "old")
	current := r.write(r.n1, "app:1", "new")
	_, err := r.images.Remover.Prune(t.Context(), filters.NewArgs(), nil)
	check(t, err)
	equal(t, "the image under the stale tag", idOn(r.n2, old.ID), "")
	equal(t, "the current image", idOn(r.n1, "app:1"), current.ID)
}

func TestSaveGathersImagesAndLoadRecordsThem(t *testing.T) {
	r := newRig(t)
	r.write(r.n1, "app:1", "one")
	r.write(r.n2, "app:2", "two")
	other := newRig(t)
	save := engine.Call{Path: "/images/get", Query: url.Values{}}
	check(t, r.images.Exporter.Save(t.Context(), []string{"app"}, save, func(answer *http.Response) {
		load := engine.Call{Method: http.MethodPost, Path: "/images/load", Body: answer.Body}
		check(t, other.images.Writer.Load(t.Context(), other.n1.Engine, load, discardProgress))
	}))
	for _, tag := range []string{"app:1", "app:2"} {
		loaded := other.choose(tag)
		equal(t, tag+" is recorded", loaded.Recorded, true)
		equal(t, tag, loaded.Images[0].Original, r.choose(tag).Images[0].Original)
	}
}
