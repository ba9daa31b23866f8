package integration

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestTagMeansTheImageLastWritten(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	first := c.release("app")
	c.runsEverywhere("app", first)
	c.runsEverywhere("app", c.release("app"))

	c.tag(first, "app") // a roll-back, to an image that is older by its date
	c.restartManager(3)
	c.runsEverywhere("app", first)
	equal(t, "tags", c.tags(), []string{"app:latest", "busybox:latest"})
}

func TestNodeThatWasDownBringsBackNoOldTag(t *testing.T) {
	c := newImageCluster(t, nil, nil, []string{"unrecorded"})
	away := c.Engines[2]
	for _, ref := range []string{"moved", "removed"} {
		c.runsEverywhere(ref, c.release(ref))
	}
	c.runsEverywhere("unrecorded", c.imageID("unrecorded"))

	c.TakeDown(away)
	newer := c.release("moved")
	c.Call("DELETE /images/removed").Is(200)
	c.restartManager(2) // this manager has never seen what the node holds
	c.Call("DELETE /images/unrecorded").Is(200)
	c.restartManager(2)
	c.BringBack(away)

	equal(t, "tags", c.tags(), []string{"busybox:latest", "moved:latest"})
	c.runsEverywhere("moved", newer)
	for _, ref := range []string{"removed", "unrecorded"} {
		c.createOn(away, ref).Refuses(404, "No such image")
	}
	await.Equal(t, "the tags on the node that was down", 2, func() int { return len(away.Images()) })
}

func TestUnrecordedTagOnWhichNodesDifferIsRefusedUntilOneIsChosen(t *testing.T) {
	c := newImageCluster(t, []string{"app"}, nil, nil)
	older := c.imageID("app")
	c.hub.Publish("app")
	c.hub.Publish("app")
	c.Engines[1].Direct().Call("POST /images/create?fromImage=app&tag=latest").Is(200)
	newer := c.Engines[1].Images()["app:latest"]
	await.Equal(t, "the ID of app", newer, func() string { return c.imageID("app") })

	for _, call := range []string{"GET /images/app/get", "POST /images/app/tag?repo=other"} {
		c.Call("%s", call).Refuses(409, older[7:19]+" on n1", newer[7:19]+" on n2")
	}
	for _, e := range c.Engines {
		c.createOn(e, "app").Refuses(409, "different images", "docker tag ID app:latest")
	}
	equal(t, "tags", c.tags(), []string{"app:latest", "busybox:latest"})
	c.buildsFrom("app:latest")
	c.Call("POST /build %s", contextOf(t, "FROM busybox")).Is(200)
	c.Call("POST /build %s", contextOf(t, "FROM app")).Refuses(409, "different images")
	c.Call("POST /images/prune").Is(200)
	for i, own := range []string{older, newer, ""} {
		equal(t, "the own tag of "+c.Engines[i].Name(), c.Engines[i].Images()["app:latest"], own)
	}

	c.TakeDown(c.Engines[1])
	c.createOn(c.Engines[0], "app").Refuses(409, "n2")
	c.BringBack(c.Engines[1])
	c.tag(older, "app")
	c.runsEverywhere("app", older)
}

func TestEngineCannotMoveARecordedTag(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	id := c.release("app")
	c.Engines[1].Direct().Call("POST /images/busybox/tag?repo=app").Is(201)
	c.restartManager(2)
	c.runsEverywhere("app", id)
}

func TestImageWhoseOnlyNodeIsDown(t *testing.T) {
	c := newImageCluster(t, []string{"base", "direct"}, nil)
	holder, other := c.Engines[0], c.Engines[1]
	c.tag("base", "local")
	c.tag("busybox", "local:other")
	c.release("public")
	id := c.imageID("local")
	c.TakeDown(holder)

	// After a 404 the client would pull an unrelated image of that name.
	for _, ref := range []string{"local", "direct", id} {
		c.TryCreate("%s", ref).Refuses(503, "is on no healthy node", "n1")
	}
	c.TryCreate("public").Refuses(404, "No such image")
	// Nor may a repository be saved or pushed with a tag left out.
	c.Call("GET /images/get?names=local").Refuses(503, "local:latest", "n1")

	c.restartManager(1)
	c.TryCreate("local").Refuses(503, "n1")
	c.BringBack(holder)
	equal(t, "the image once its node is back", c.imageRunOn(other, "local"), id)
}

func TestTagRemovedDuringATransferStaysRemoved(t *testing.T) {
	c := newImageCluster(t, []string{"base"}, nil)
	target := c.Engines[1]
	c.tag("base", "app")
	created := c.stalledCreate(target, simengine.ImageLoad, target, "app")
	c.Call("DELETE /images/app").Is(200)
	target.Resume()
	created().Is(201)
	equal(t, "tags", c.tags(), []string{"base:latest", "busybox:latest"})
}

func TestTagRemovedWhileANodeIsGivenItStaysRemoved(t *testing.T) {
	c := newImageCluster(t, []string{"base"}, nil)
	source, target := c.Engines[0], c.Engines[1]
	c.tag("base", "app")
	created := c.stalledCreate(target, simengine.ImageTag, target, "app")
	removed := rig.InBackground(t, func() rig.Answer { return c.Call("DELETE /images/app") })
	await.Equal(t, "app on its first node", "", func() string { return source.Images()["app:latest"] })
	target.Resume()
	removed().Is(200)
	created()
	equal(t, "tags", c.tags(), []string{"base:latest", "busybox:latest"})
}

func TestTagMovedDuringATransferStaysMoved(t *testing.T) {
	c := newImageCluster(t, []string{"v1", "v2"}, nil)
	target := c.Engines[1]
	c.tag("v1", "app")
	created := c.stalledCreate(target, simengine.ImageLoad, target, "app")
	c.tag("v2", "app")
	target.Resume()
	created().Is(201)
	c.runsEverywhere("app", c.imageID("v2"))
}

func TestRemovingATagKeepsTheOnlyCopyOfAnImageWithAnother(t *testing.T) {
	c := newImageCluster(t, []string{"app"}, nil)
	first, second := c.Engines[0], c.Engines[1]
	id := c.imageRunOn(second, "app")
	c.tag("app", "kept")
	if first.Images()["kept:latest"] == "" {
		first = second
	}
	first.Direct().Call("DELETE /images/%s?force=1", id).Is(200)
	c.restartManager(2)

	c.Call("DELETE /images/app").Is(200).Has("@ugly", `[{"Untagged":"app:latest"}]`)
	c.runsEverywhere("kept", id)
}

func TestCreatesNeverSeeAnImageOlderThanTheLastTag(t *testing.T) {
	const versions, creators, seed = 25, 4, 3
	var refs []string
	for v := range versions {
		refs = append(refs, fmt.Sprint("release:", v))
	}
	c := newImageCluster(t, refs[:10], refs[10:20], refs[20:])
	versionOf := map[string]int64{}
	for v, ref := range refs {
		versionOf[c.imageID(ref)] = int64(v)
	}
	c.tag(refs[0], "app")

	// Each creator moves the tag now and then, so that moves and creates always overlap.
	var tagged atomic.Int64
	moving := make(chan struct{}, 1)
	move := func() {
		moving <- struct{}{}
		defer func() { <-moving }()
		if next := tagged.Load() + 1; next < versions {
			equal(t, "the status of a tag", c.Call("POST /images/%s/tag?repo=app", refs[next]).Status, 201)
			tagged.Store(next)
		}
	}
	creates := rig.AtOnce(creators, func(creator int) (count int) {
		random := rand.New(rand.NewPCG(seed, uint64(creator)))
		for ; tagged.Load() < versions-1 && !t.Failed(); count++ {
			if random.IntN(4) == 0 {
				move()
			}
			e, oldest := c.Engines[random.IntN(len(c.Engines))], tagged.Load()
			created := c.createOn(e, "app")
			got, known := versionOf[e.Direct().Call("GET /containers/%s/json", created.Get("Id")).Get("Image")]
			if !known || got < oldest {
				t.Errorf("%s ran version %d once %d was tagged: %s", e.Name(), got, oldest, created.Body)
			}
		}
		return count
	})
	t.Logf("creates by each client: %v", creates)
	c.runsEverywhere("app", c.imageID(refs[versions-1]))
}
