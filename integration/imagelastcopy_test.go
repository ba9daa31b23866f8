package integration

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestBuildDoesNotDeleteTheImageThatATagUsedToMean(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.buildsFrom("base:latest")
	builder, other := c.builderAndOther()
	old := c.appearOn(builder, "base")
	c.Call("DELETE /images/source0").Is(200)
	c.appearOn(other, "base")
	c.TakeDown(other)

	c.Call("POST /build %s", contextOf(t, "FROM busybox")).Is(200).Has("from", "")
	c.Call("GET /images/%s/json", old).Is(200).Has("RepoTags", "[]")
	c.BringBack(other)
	c.Call("POST /images/prune").Is(200).Has("ImagesDeleted.#.Deleted", `["`+old+`"]`)
	builder.Direct().Call("GET /images/%s/json", old).Is(404)
}

func TestRemovingAMovedTagKeepsTheImageOfAWaitingCreate(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	first := c.appearOn(c.Engines[0], "app")
	c.Call("DELETE /images/source0").Is(200)
	holder := c.Run("-p 80:80 -e constraint:node==n1")
	job := enqueue(t, c.Cluster, "job", "-p 80:80 -e constraint:node==n1 app")

	c.appearOn(c.Engines[1], "app")
	c.Call("DELETE /images/app").Is(200)
	c.Remove(holder)
	c.Inspect(job.placed()).Has("Image", first)
}

func TestHiddenTagGoesOnceTheImageHasAnother(t *testing.T) {
	c := newImageCluster(t, []string{"app"})
	e := c.Engines[0]
	hidden := "shoal-kept:" + strings.TrimPrefix(c.imageID("app"), "sha256:")
	c.Stop()
	e.Direct().Call("POST /images/app/tag?repo=%s", hidden).Is(201) // as a manager that was killed leaves it
	c.Start()
	c.AwaitHealthy(1)

	equal(t, "tags", c.tags(), []string{"app:latest", "busybox:latest"})
	await.Equal(t, "the image of the hidden tag", "", func() string { return e.Images()[hidden] })
}

func TestPruneKeepsTheOnlyImageThatStillHasATag(t *testing.T) {
	c := newImageCluster(t, []string{"other"})
	e, recorded := c.Engines[0], c.release("app")
	own := e.Images()["other:latest"]
	e.Direct().Call("POST /images/other/tag?repo=app").Is(201)
	e.Direct().Call("DELETE /images/other").Is(200)
	e.Direct().Call("DELETE /images/%s", recorded).Is(200)
	c.restartManager(1)

	c.Call("POST /images/prune").Is(200).Has("ImagesDeleted", "")
	equal(t, "the engine's own tag", e.Images()["app:latest"], own)
}

// In the containerd store an image's ID is its digest. A node can report any ID for an image.
func TestDigestThatANodeReportsAsAnIDIsNotTakenForALikeImage(t *testing.T) {
	c := newImageCluster(t, []string{"other"}, []string{"other"})
	wrong, target := c.Engines[0], c.Engines[1]
	other, id := c.imageID("other"), "sha256:"+strings.Repeat("ab", 32)
	digest := "app@" + id
	details := wrong.Direct().Call("GET /images/other/json").Is(200).Body
	wrong.Distort(simengine.ImageList, func(list string) string {
		return strings.NewReplacer(other, id, `"RepoDigests":[],"RepoTags":["other:latest"]`,
			`"RepoDigests":["`+digest+`"],"RepoTags":[]`).Replace(list)
	})
	wrong.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		asked := strings.HasSuffix(r.URL.Path, id+"/json")
		if asked {
			_, _ = io.WriteString(w, strings.ReplaceAll(details, other, id))
		}
		return asked
	})
	c.restartWithoutViews()
	c.Call("GET /images/%s/json", digest).Is(200)

	c.createOn(target, digest).Refuses(404, "No such image")
}
