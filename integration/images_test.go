package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestImageIsDownloadedOnceAndRunsEverywhere(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("app:1")
	c := rig.Manage(t, rig.NewEngines(t, 3, simengine.Options{Registry: hub}))
	c.TryCreate("app:1").Refuses(404, "No such image: app:1")
	equal(t, "downloads before the client pulls", hub.Downloads(), 0)

	progress, err := c.Pull("app:1", image.PullOptions{})
	rig.Check(t, err)
	if !strings.Contains(progress, "Pull complete") ||
		!strings.Contains(progress, "Status: Downloaded newer image for app:1") {
		t.Errorf("the progress is not the engine's:\n%s", progress)
	}
	id := c.Call("GET /images/app:1/json").Is(200).Get("Id")
	for _, engine := range c.Engines {
		c.Inspect(c.Run("-e constraint:node==%s app:1", engine.Name())).Has("Image", id)
	}
	equal(t, "downloads", hub.Downloads(), 1)
	equal(t, "copies between nodes", sum(c.Engines, loads), 2)
	c.Call("GET /images/json").Has("#", "2")
}

func TestCreatesShareOneCopyOfAnImage(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	engines[0].PreloadImages("app:1")
	c := rig.Manage(t, engines)
	answers := rig.AtOnce(10, func(int) rig.Answer { return c.TryCreate("-e constraint:node==n2 app:1") })
	equal(t, "statuses", statuses(answers), map[int]int{201: 10})
	equal(t, "copies to n2", loads(engines[1]), 1)
}

func TestPrivateImageNeedsCredentialsOnlyForThePull(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("private")
	hub.RequirePassword("private", "ann", "right")
	c := rig.Manage(t, rig.NewEngines(t, 3, simengine.Options{Registry: hub}))
	pull := func(password string) error {
		auth, err := registry.EncodeAuthConfig(registry.AuthConfig{Username: "ann", Password: password})
		rig.Check(t, err)
		_, err = c.Pull("private", image.PullOptions{RegistryAuth: auth})
		return err
	}

	if err := pull("wrong"); err == nil || !strings.Contains(err.Error(), "unauthorized") {
		t.Errorf("a pull with the wrong password gave %v, want the registry's error", err)
	}
	rig.Check(t, pull("right"))
	for _, engine := range c.Engines {
		c.Run("-e constraint:node==%s private", engine.Name())
	}
}

func TestImageGoesOnlyWhereItCanRun(t *testing.T) {
	t.Parallel()
	intel := rig.NewEngine(t, simengine.Options{Name: "intel"})
	arm := rig.NewEngine(t, simengine.Options{Name: "arm", Arch: "arm64"})
	arm.PreloadImages("app")
	c := rig.Manage(t, []*rig.Engine{intel, arm})
	for range 2 {
		c.Create("app")
		c.Create("--platform linux/arm64")
	}
	equal(t, "containers per engine", c.Holdings(), []int{0, 4})
	equal(t, "copies", sum(c.Engines, loads), 0)
}

func TestMissingPlatformSendsThePullToANodeThatNeedsIt(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("app")
	intel := rig.NewEngine(t, simengine.Options{Name: "intel", Registry: hub})
	arm := rig.NewEngine(t, simengine.Options{Name: "arm", Arch: "arm64", Registry: hub})
	c := &imageCluster{rig.Manage(t, []*rig.Engine{intel, arm}), t, hub}
	for _, e := range c.Engines {
		c.createOn(e, "app").Refuses(404, "No such image: app:latest")
		_, err := c.Pull("app", image.PullOptions{})
		rig.Check(t, err)
		equal(t, "pulls on "+e.Name(), e.Requests(simengine.ImagePull), 1)
	}
	for e, want := range map[*rig.Engine]string{intel: "amd64", arm: "arm64"} {
		e.Direct().Call("GET /images/%s/json", c.imageRunOn(e, "app")).Has("Architecture", want)
	}
	equal(t, "copies", sum(c.Engines, loads), 0)
}

func TestNodeDoesNotRunAForeignImageThatItHolds(t *testing.T) {
	c := newImageCluster(t, nil)
	native := c.release("app")
	_, err := c.Pull("app", image.PullOptions{Platform: "linux/arm64"})
	rig.Check(t, err)
	c.runsEverywhere("app", native)
}

func TestPullWaitsForNoDeadNode(t *testing.T) {
	c := newImageCluster(t, make([][]string, 20)...)
	c.TakeDown(c.Engines[0])
	id := c.release("app")
	equal(t, "the image on n20", c.imageRunOn(c.Engines[19], "app"), id)
	equal(t, "downloads", c.hub.Downloads(), 1)
}

func TestClassicPullsOnEveryNodeAndAtCreate(t *testing.T) {
	t.Parallel()
	hub := simengine.NewRegistry("everywhere", "lazy")
	c := rig.Manage(t, rig.NewEngines(t, 3, simengine.Options{Registry: hub}), "--classic")
	progress, err := c.Pull("everywhere", image.PullOptions{})
	rig.Check(t, err)
	for _, e := range c.Engines {
		if line := e.Name() + ": Pulling everywhere:latest... : downloaded"; !strings.Contains(progress, line) {
			t.Errorf("%q is not in:\n%s", line, progress)
		}
	}
	equal(t, "downloads of a pull", hub.Downloads(), 3)

	c.Create("-e constraint:node==n2 lazy")
	equal(t, "pulls on n2", c.Engines[1].Requests(simengine.ImagePull), 2)
	equal(t, "downloads with that of a create", hub.Downloads(), 4)

	c.TryCreate("--name free absent").Refuses(404, "manifest unknown")
	c.Create("--name free")
	_, err = c.Pull("absent", image.PullOptions{})
	if err == nil || !strings.Contains(err.Error(), "n3: manifest for absent:latest not found") {
		t.Errorf("a pull of an absent image gave %v, want each node's error", err)
	}
}

func TestNameThatCouldBeginSeveralIDsIsLeftToThePull(t *testing.T) {
	var many []string
	for i := range 40 {
		many = append(many, fmt.Sprint("app:", i))
	}
	c := newImageCluster(t, many)
	sharing := map[string]int{}
	for _, id := range c.Engines[0].Images() {
		sharing[strings.TrimPrefix(id, "sha256:")[:1]]++
	}
	for digit, images := range sharing {
		if images > 1 {
			c.TryCreate("%s", digit).Refuses(404, "No such image: "+digit+":latest")
		}
	}
}

func TestImageListPassesOverATagWithoutAVersion(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	odd := c.Engines[0]
	odd.Distort(simengine.ImageList, func(list string) string {
		return strings.ReplaceAll(list, `"app:1"`, `"bare","app:1"`)
	})
	c.hub.Publish("app:1")
	_, err := odd.Direct().Pull("app:1", image.PullOptions{})
	rig.Check(t, err)
	await.Equal(t, "the tags", "app:1 busybox:latest", func() string { return strings.Join(c.tags(), " ") })
	c.runsEverywhere("app:1", c.imageID("app:1"))
}

func TestPruneJudgesByTheWholeCluster(t *testing.T) {
	c := newImageCluster(t, []string{"used", "unused"}, []string{"used", "unused"})
	c.createOn(c.Engines[1], "used").Is(201)
	old := c.release("app")
	c.runsEverywhere("app", old)
	c.release("app") // one node still calls the old image app

	c.Call("POST /images/prune").Is(200).Has("ImagesDeleted.#.Deleted", `["`+old+`"]`)
	equal(t, "tags after a prune", c.tags(), []string{"app:latest", "busybox:latest", "unused:latest", "used:latest"})
	c.Call(`POST /images/prune?filters={"dangling":["false"]}`).Is(200)
	for _, e := range c.Engines {
		e.Direct().Call("GET /images/json").Has("#.RepoTags", `[["used:latest"]]`)
	}
}

func TestPruneKeepsAnImageThatIsTaggedMeanwhile(t *testing.T) {
	c := newImageCluster(t, nil, nil)
	first, second := c.Engines[0], c.Engines[1]
	old := c.release("app")
	c.runsEverywhere("app", old)
	c.release("app")

	before := second.Requests(simengine.ImageList)
	second.Hang(simengine.ImageList)
	pruned := rig.InBackground(t, func() rig.Answer { return c.Call("POST /images/prune") })
	await.Equal(t, "the prune's asking for sizes", true, func() bool {
		return second.Requests(simengine.ImageList) > before
	})
	first.Direct().Call("POST /images/%s/tag?repo=kept", old).Is(201)
	await.Equal(t, "the status of kept", 200, func() int { return c.Call("GET /images/kept/json").Status })
	second.Resume()

	pruned().Is(200).Has("ImagesDeleted", "")
	equal(t, "the kept image", c.imageID("kept"), old)
}

func TestClientKeepsItsBuilderWhileThatIsWell(t *testing.T) {
	c := newImageCluster(t, nil, nil, nil)
	archive := c.Call("GET /images/busybox/get").Is(200).Body
	loadsAfterOneMore := func() (counts []int) {
		c.Call("POST /images/load %s", archive).Is(200)
		for _, e := range c.Engines {
			counts = append(counts, loads(e))
		}
		return counts
	}
	builder := c.Engines[slices.Index(loadsAfterOneMore(), 1)]
	c.TakeDown(builder)
	loadsAfterOneMore()
	c.BringBack(builder)
	c.restartManager(3)
	counts := loadsAfterOneMore()
	equal(t, "loads on the first builder", loads(builder), 1)
	equal(t, "loads on the second", slices.Max(counts), 2)
}
