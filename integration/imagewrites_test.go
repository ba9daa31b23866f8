package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// buildsFrom makes every build answer with the node that it ran on, and the ID
// that FROM would find there for a tag.
func (c *imageCluster) buildsFrom(tag string) {
	for _, e := range c.Engines {
		e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
			isBuild := strings.HasSuffix(r.URL.Path, "/build")
			if isBuild {
				_, _ = io.Copy(io.Discard, r.Body)
				_, _ = fmt.Fprintf(w, `{"node":%q,"from":%q}`+"\n", e.Name(), e.Images()[tag])
			}
			return isBuild
		})
	}
}

// builderAndOther returns the client's builder, and the other of two engines.
func (c *imageCluster) builderAndOther() (builder, other *rig.Engine) {
	if c.Call("POST /build").Is(200).Get("node") == "n1" {
		return c.Engines[0], c.Engines[1]
	}
	return c.Engines[1], c.Engines[0]
}

// appearOn gives one engine an image that is local to it, under a recorded tag.
func (c *imageCluster) appearOn(e *rig.Engine, tag string) (id string) {
	c.t.Helper()
	source := fmt.Sprint("source", c.hub.Downloads())
	c.hub.Publish(source)
	e.Direct().Call("POST /images/create?fromImage=%s&tag=latest", source).Is(200)
	await.Equal(c.t, "the status of "+source, 200, func() int { return c.Call("GET /images/%s/json", source).Status })
	c.tag(source, tag)
	return c.imageID(tag)
}

func TestBuildBesideALoadSeesTheCurrentImage(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.buildsFrom("base:latest")
	builder, other := c.builderAndOther()
	c.appearOn(builder, "base")
	current := c.appearOn(other, "base")

	archive := c.Call("GET /images/busybox/get").Body
	builder.Hang(simengine.ImageLoad)
	load := rig.InBackground(t, func() rig.Answer { return c.Call("POST /images/load %s", archive) })
	await.Equal(t, "loads", 1, func() int { return loads(builder) })
	build := rig.InBackground(t, func() rig.Answer { return c.Call("POST /build") })
	builder.Resume()
	load().Is(200)
	build().Has("from", current)
}

func TestBuildCanBePipedIntoALoad(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.buildsFrom("base:latest")
	_, other := c.builderAndOther()
	base, archive := c.appearOn(other, "base"), c.Call("GET /images/busybox/get").Body

	request := c.Request("POST /images/load")
	input, output := io.Pipe()
	request.Body, request.ContentLength, request.GetBody = input, -1, nil
	load := rig.InBackground(t, func() rig.Answer { return c.Send(request) })
	c.Call("POST /build").Has("from", base)
	_, err := io.WriteString(output, archive)
	rig.Check(t, err)
	rig.Check(t, output.Close())
	load().Is(200)
}

func TestLoadOutlastsATagCorrectionThatBeganBeforeIt(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.buildsFrom("")
	builder, other := c.builderAndOther()
	loaded := c.appearOn(builder, "app")
	archive := c.Call("GET /images/app/get").Body
	c.appearOn(other, "app")

	create := c.stalledCreate(builder, simengine.ImageTag, builder, "app")
	load := rig.InBackground(t, func() rig.Answer { return c.Call("POST /images/load %s", archive) })
	pings := builder.Requests("GET /_ping")
	await.Equal(t, "the stalled call has been noticed", true, func() bool {
		return builder.Requests("GET /_ping") > pings
	})
	builder.Resume()
	create().Is(201)
	load().Is(200)
	c.runsEverywhere("app", loaded)
}

func TestImageThatWillNotLoadIsNotSentBeforeEveryBuild(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	c.buildsFrom("")
	builder, other := c.builderAndOther()
	c.appearOn(other, "unrelated")
	spoilArchives(other)
	for range 3 {
		c.Call("POST /build %s", contextOf(t, "FROM busybox")).Is(200)
	}
	equal(t, "loads", loads(builder), 1)
}

func TestStalledSourceHoldsUpOnlyItsOwnTransfers(t *testing.T) {
	stuck := []string{"one", "two", "three"}
	c := newImageCluster(t, stuck, []string{"good"}, nil)
	source, target := c.Engines[0], c.Engines[2]
	var creates sync.WaitGroup
	defer creates.Wait()
	defer source.Resume()
	source.Hang(simengine.ImageSave)
	for _, ref := range stuck {
		creates.Go(func() { c.createOn(target, ref) })
	}
	await.Equal(t, "saves", len(stuck), func() int { return source.Requests(simengine.ImageSave) })
	c.createOn(target, "good").Is(201)
}

func TestPullThatCannotBeRecordedFails(t *testing.T) {
	c := newImageCluster(t, nil)
	old := c.release("app")
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fails := strings.Contains(r.URL.Path, "/images/sha256:") && !strings.Contains(r.URL.Path, old)
		if fails {
			http.Error(w, "snapshot not found", http.StatusInternalServerError)
		}
		return fails
	})
	c.hub.Publish("app")
	answer := c.Call("POST /images/create?fromImage=app&tag=latest")
	if !strings.Contains(answer.Body, "the tag has not moved") {
		t.Errorf("the pull ended well:\n%s", answer.Body)
	}
}

func TestPruneKeepsWhatAnUnreadNodeMayUse(t *testing.T) {
	c := newImageCluster(t, []string{"base"}, nil)
	c.tag("base", "app")
	c.createOn(c.Engines[1], "app").Is(201)
	c.TakeDown(c.Engines[1])
	c.Stop()
	loseViews(t, c.Manager)
	c.Start()
	c.AwaitHealthy(1)
	c.Call("POST /images/prune%s", filtered("dangling=false")).Refuses(503, "nothing was pruned", "n2")
	c.BringBack(c.Engines[1])
	c.createOn(c.Engines[1], "app").Is(201)
}
