package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// changeDirectly changes three running containers on an engine, and adds a fourth.
func changeDirectly(direct *rig.Client) {
	direct.Call("POST /containers/stopped/stop").Is(204)
	direct.Call("POST /containers/old/rename?name=renamed").Is(204)
	direct.Remove("removed")
	direct.Run("--name adopted")
}

// overview is the name and state of each container.
func overview(c *rig.Cluster) string {
	return c.Call("GET /containers/json?all=1").Is(200).Get("#.[Names.0,State]")
}

const afterMeddling = `[["/adopted","running"],["/renamed","running"],["/stopped","exited"]]`

func clusterToMeddleWith(t *testing.T, flags []string) *rig.Cluster {
	t.Helper()
	c := rig.NewCluster(t, 1, flags...)
	for _, name := range []string{"stopped", "old", "removed"} {
		c.Run("--name %s", name)
	}
	return c
}

func TestEventsKeepTheListTrue(t *testing.T) {
	t.Parallel()
	c := clusterToMeddleWith(t, noRelist)
	changeDirectly(c.Engines[0].Direct())
	await.Equal(t, "the list", afterMeddling, func() string { return overview(c) })
}

func TestOneRelistRepairsMissedEvents(t *testing.T) {
	t.Parallel()
	c := clusterToMeddleWith(t, quickRelist)
	n1 := c.Engines[0]
	n1.DropEvents(true)
	changeDirectly(n1.Direct())

	// A round begins with /info, so a whole one lies between the next two.
	rounds := n1.Requests("GET /info")
	await.Equal(t, "a round has passed", true, func() bool { return n1.Requests("GET /info") >= rounds+2 })
	equal(t, "the list", overview(c), afterMeddling)
	c.Create("--name old")
	c.Create("--name removed")
}

func TestEngineRestartIsFollowedByARelist(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, noRelist...)
	c.Run("--name web -m 1g")
	c.Engines[0].Restart()
	await.Equal(t, "the exited containers", "web", func() string { return c.Names("status=exited") })
	equal(t, "reserved memory", c.ReservedMemory("n1"), "0 B")
}

func TestOwnWritesShowInTheVeryNextCall(t *testing.T) {
	t.Parallel()
	for name, dropEvents := range map[string]bool{"racing their events": false, "without events": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.NewCluster(t, 3, quickRelist...)
			for _, engine := range c.Engines {
				engine.DropEvents(dropEvents)
			}
			for i := 0; i < scaled(500) && !t.Failed(); i++ {
				id := c.Create("--name brief")
				c.Inspect("brief").Has("Id", id)
				equal(t, "the list after create", overview(c), `[["/brief","created"]]`)
				c.Remove("brief")
				equal(t, "the list after removal", overview(c), "[]")
			}
		})
	}
}

func TestEveryWriteShowsAtOnce(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1, noRelist...)
	c.Engines[0].DropEvents(true)
	id := c.Create("--name web")
	for _, step := range []struct{ verb, want string }{
		{"start", `[["/web","running"]]`},
		{"pause", `[["/web","paused"]]`},
		{"unpause", `[["/web","running"]]`},
		{"stop", `[["/web","exited"]]`},
		{"restart", `[["/web","running"]]`},
		{"rename?name=api", `[["/api","running"]]`},
		{"kill", `[["/api","exited"]]`},
	} {
		c.Call("POST /containers/%s/%s", id, step.verb).Is(204)
		equal(t, "the list after "+step.verb, overview(c), step.want)
	}
}

func TestAutoRemovedContainerFreesItsNameAtOnce(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	for range 20 {
		c.RunAttached("", "--rm --name job busybox true")
		equal(t, "the list", c.Names(), "")
	}
}

func TestPruneCoversEveryNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	for _, engine := range c.Engines {
		c.Create("-e constraint:node==%s", engine.Name())
	}
	c.Create("--name labelled -l keep")
	c.Run("--name running")

	report, err := c.Docker.ContainersPrune(t.Context(), rig.Filters("label!=keep"))
	rig.Check(t, err)
	equal(t, "containers pruned", len(report.ContainersDeleted), 3)
	equal(t, "the list", c.Names(), "running labelled")
}

func TestListsComeFromTheManager(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 1, simengine.Options{})
	rig.Check(t, engines[0].Preload(simengine.Container{Name: "web"}))
	c := rig.Manage(t, engines, noRelist...)
	reads := func() int {
		return engines[0].Requests(simengine.ContainerList, simengine.ContainerInspect, "GET /images/json", "GET /info")
	}
	before := reads()
	equal(t, "the list", c.Names(), "web")
	c.Call("GET /images/json").Has("#.RepoTags.0", `["busybox:latest"]`)
	c.Call("GET /info").Has("Containers", "1")
	equal(t, "reads of the engine", reads(), before)
}
