package integration

import (
	"bytes"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/store"
	"github.com/shoal-cluster/shoal/internal/store/datadir"
	"github.com/shoal-cluster/shoal/internal/store/identity"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const inspectImageRoute simengine.Route = "GET /images/{name}/json"

// describeAnew has an engine report a setting of every image that it left out before, as after an upgrade.
func describeAnew(e *rig.Engine) {
	e.Distort(inspectImageRoute, func(details string) string {
		return strings.Replace(details, `"Cmd":`, `"StopSignal":"SIGINT","Cmd":`, 1)
	})
}

// restartWithoutViews restarts the manager, which then reads every image anew.
func (c *imageCluster) restartWithoutViews() {
	c.t.Helper()
	c.Stop()
	loseViews(c.t, c.Manager)
	c.Start()
	c.AwaitHealthy(len(c.Engines))
}

func TestTagOutlivesAnUpgradeOfItsEngine(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	id := c.appearOn(c.Engines[0], "app")
	c.Call("DELETE /images/source0").Is(200)
	describeAnew(c.Engines[0])
	c.restartWithoutViews()

	c.Call("POST /images/prune").Is(200).Has("ImagesDeleted", "")
	c.runsEverywhere("app", id) // the second engine describes it as before
	equal(t, "tags", c.tags(), []string{"app:latest", "busybox:latest"})
}

func TestTagOfTheFirstFormatIsMigrated(t *testing.T) {
	c := newImageCluster(t, []string{"base"}, nil)
	c.tag("base", "app")
	id := c.imageID("app")
	c.Stop()

	dir, err := datadir.Open(c.Dir)
	rig.Check(t, err)
	key, err := dir.Key()
	rig.Check(t, err)
	log, _ := logtest.NewNullLogger()
	s, err := store.Open(t.Context(), dir.Store(), identity.KeyID(key), log)
	rig.Check(t, err)
	now := s.Tags.Get("app:latest").Images[0]
	old := store.TaggedImage{Platform: now.Platform, Fingerprint: now.Fingerprint, ID: now.ID}
	rig.Check(t, s.Tags.Put(t.Context(), store.Tag{Name: "app:latest", Images: []store.TaggedImage{old}}))
	rig.Check(t, s.Close())

	describeAnew(c.Engines[0])
	c.restartWithoutViews()
	c.runsEverywhere("app", id)
	await.Equal(t, "the recorded digest", id, func() string { return storedState(c.Manager, "tags.0.images.0.digest") })
}

func TestImagesThatAnEngineDescribesAlikeStayApart(t *testing.T) {
	c := newImageCluster(t, []string{"one", "two"}, nil)
	layers := regexp.MustCompile(`"Layers":\[[^]]*]`)
	for _, e := range c.Engines {
		e.Distort(inspectImageRoute, func(details string) string { return layers.ReplaceAllString(details, `"Layers":[]`) })
	}
	c.restartWithoutViews()
	own := c.Engines[0].Images()

	c.runsEverywhere("one", own["one:latest"])
	c.runsEverywhere("two", own["two:latest"])
	c.Call("DELETE /images/%s", own["one:latest"]).Is(200)
	c.runsEverywhere("two", own["two:latest"])
}

func TestPullOfANewReleaseDropsTheOtherPlatforms(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	pull386 := func() string {
		_, err := c.Pull("app", image.PullOptions{Platform: "linux/386"})
		rig.Check(t, err)
		return c.imageRunOn(c.Engines[1], "--platform linux/386 app")
	}
	c.release("app")
	old := pull386()
	native := c.release("app")
	c.TryCreate("--platform linux/386 app").Refuses(404, "No such image")
	equal(t, "the old image ran again", pull386() == old, false)
	c.runsEverywhere("app", native)
}

func TestOnePullServesEveryPlatformThatMissedTheImage(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("app")
	intel := rig.NewEngine(t, simengine.Options{Name: "intel", Registry: hub})
	arm := rig.NewEngine(t, simengine.Options{Name: "arm", Arch: "arm64", Registry: hub})
	c := &imageCluster{rig.Manage(t, []*rig.Engine{intel, arm}), t, hub}
	for _, e := range c.Engines {
		c.createOn(e, "app").Refuses(404, "No such image")
	}
	_, err := c.Pull("app", image.PullOptions{})
	rig.Check(t, err)
	for _, e := range c.Engines {
		c.createOn(e, "app").Is(201)
	}
}

func TestWaitingCreateKeepsItsImage(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry()
	c := &imageCluster{rig.Manage(t, rig.NewEngines(t, 1, simengine.Options{Registry: hub})), t, hub}
	first := c.release("app")
	holder := c.Run("-p 80:80")
	job := enqueue(t, c.Cluster, "job", "-p 80:80 app")

	c.Call("DELETE /images/app").Refuses(409, "a request that is waiting")
	second := c.release("app")
	c.Call("POST /images/prune").Is(200).Has("ImagesDeleted", "")
	c.Remove(holder)
	placed := job.placed()
	c.Inspect(placed).Has("Image", first).Has("Config.Image", "app")
	c.runsEverywhere("app", second)

	c.Remove(placed)
	c.Call("POST /images/prune").Is(200).Has("ImagesDeleted.#.Deleted", `["`+first+`"]`)
}

func TestTagMovedOnTheNodeDuringACreateDoesNotChangeItsImage(t *testing.T) {
	c := newImageCluster(t, []string{"other"})
	e, id := c.Engines[0], c.release("app")
	created := c.stalledCreate(e, "POST /containers/create", e, "app")
	e.Direct().Call("POST /images/other/tag?repo=app").Is(201)
	e.Resume()
	e.Direct().Inspect(created().Is(201).Get("Id")).Has("Image", id)
	equal(t, "containers", c.Holdings(), []int{1})
}

func TestEngineThatFailsLeavesTheTagsAsTheyWere(t *testing.T) {
	c := newImageCluster(t, []string{"base"})
	c.tag("base", "second")
	id := c.release("app")
	c.Engines[0].Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fails := r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/images/")
		if fails {
			http.Error(w, "read-only file system", http.StatusInternalServerError)
		}
		return fails
	})
	for _, call := range []string{
		"DELETE /images/app", "DELETE /images/" + id, "DELETE /images/second", "POST /images/base/tag?repo=app",
	} {
		c.Call("%s", call).Refuses(500, "read-only file system")
	}
	equal(t, "tags", c.tags(), []string{"app:latest", "base:latest", "busybox:latest", "second:latest"})
	c.runsEverywhere("app", id)
}

func TestRemovalsOfOneTagTakeTurns(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	id := c.release("keep")
	for range 40 {
		c.tag("keep", "tmp")
		answers := rig.AtOnce(6, func(int) rig.Answer { return c.Call("DELETE /images/tmp") })
		equal(t, "statuses", statuses(answers), map[int]int{200: 1, 404: 5})
	}
	c.runsEverywhere("keep", id)
}

func TestImageRemovedByItsIDLeavesANodeThatWasDown(t *testing.T) {
	c := newImageCluster(t, []string{"app"}, nil)
	away, id := c.Engines[1], c.imageID("app")
	c.imageRunOn(away, id) // its copy has no tag
	c.TakeDown(away)
	c.Call("POST /images/prune").Refuses(503, "only the healthy nodes were pruned", "n2")
	c.Call("DELETE /images/%s", id).Is(200)
	c.restartManager(1)
	c.BringBack(away)

	c.Call("GET /images/%s/json", id).Is(404)
	await.Equal(t, "the status of the node's copy", 404, func() int {
		return away.Direct().Call("GET /images/%s/json", id).Status
	})
	await.Equal(t, "the records", "[]", func() string { return storedState(c.Manager, "tags") })
}

func TestArchiveThatWouldNotLoadIsCutShort(t *testing.T) {
	c := newImageCluster(t, []string{"app"})
	c.Engines[0].Distort("GET /images/get", func(archive string) string {
		return strings.ReplaceAll(archive, `"Config":"blobs`, `"Config":"blubs`)
	})
	archive, err := c.Docker.ImageSave(t.Context(), []string{"app"})
	rig.Check(t, err)
	defer archive.Close()
	if _, err := new(bytes.Buffer).ReadFrom(archive); err == nil {
		t.Error("the archive ended well")
	}
}

func TestEnginesNewerTagsWinOverABackup(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	for _, ref := range []string{"moved", "removed", "same"} {
		c.runsEverywhere(ref, c.release(ref))
	}
	same := c.release("same") // one node is behind when the backup is taken
	file := takeBackup(t, c.Manager)
	moved := c.release("moved")
	c.Call("DELETE /images/removed").Is(200)
	c.Stop()

	away := c.Engines[1]
	away.StopListening()
	c.Manager = restoreElsewhere(t, file, rig.NodesURL(c.Engines...))
	c.AwaitHealthy(1)
	c.TryCreate("moved").Refuses(503, "restored from a backup", "n2")
	c.BringBack(away)

	c.runsEverywhere("moved", moved)
	c.runsEverywhere("same", same)
	c.TryCreate("removed").Refuses(404, "No such image")
	equal(t, "tags", c.tags(), []string{"busybox:latest", "moved:latest", "same:latest"})
}
