package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestWaysToNameAContainer(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	id := c.Run("--name web -e constraint:node==n2")
	swarmID := c.Inspect(id).Get(`Config.Labels.com\.docker\.swarm\.id`)
	equal(t, "the length of the Swarm ID", len(swarmID), 64)

	for _, ref := range []string{
		id, id[:12], id[:4], "web", "/web", "n2/web", c.Node("n2").Rows["ID"] + "/web", swarmID, swarmID[:12],
	} {
		c.Inspect(ref).Has("Id", id).Has("Name", "/web")
		c.Call("GET /containers/%s/top", ref).Is(200)
	}
	c.Call("GET /containers/n1/web/json").Refuses(404, "No such container: n1/web")
}

func TestNameWinsOverAnIDPrefix(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	prefix := c.Create("-e constraint:node==n1")[:8]
	named := c.Create("--name %s -e constraint:node==n2", prefix)
	c.Inspect(prefix).Has("Id", named)
}

func TestAmbiguousPrefix(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	// Of 17 IDs, two begin with the same hex digit.
	for seen := map[string]bool{}; ; {
		digit := c.Create("")[:1]
		if seen[digit] {
			c.Call("GET /containers/%s/json", digit).Refuses(400, "multiple IDs found with provided prefix: "+digit)
			return
		}
		seen[digit] = true
	}
}

func TestNameThatTwoEnginesGaveOutThemselves(t *testing.T) {
	t.Parallel()
	engines := rig.NewEngines(t, 2, simengine.Options{})
	for _, engine := range engines {
		rig.Check(t, engine.Preload(simengine.Container{Name: "twin"}))
	}
	c := rig.Manage(t, engines)
	c.Call("DELETE /containers/twin?force=1").Refuses(400, "n1/twin", "n2/twin")
	c.Remove("n1/twin")
	equal(t, "containers per engine", c.Holdings(), []int{0, 1})
}

func TestContainerShowsItsNode(t *testing.T) {
	t.Parallel()
	engine := rig.NewEngine(t, simengine.Options{
		Name: "n1", CPUs: 2, Memory: 1 << 30, Labels: map[string]string{"zone": "eu"},
	})
	rig.Check(t, engine.Preload(simengine.Container{Name: "adopted"}))
	c := rig.Manage(t, []*rig.Engine{engine})
	c.Run("--name placed")

	c.Call("GET /containers/json").Has("#.Names", `[["/placed"],["/adopted"]]`).Has(`#.Labels.shoal\.node`, `["n1","n1"]`)
	for _, name := range []string{"placed", "adopted"} {
		c.Inspect(name).Has(`Config.Labels.shoal\.node`, "n1").
			Has("Node.ID", c.Node("n1").Rows["ID"]).Has("Node.Name", "n1").
			Has("Node.Addr", engine.Addr.String()).Has("Node.IP", engine.Addr.Addr().String()).
			Has("Node.Cpus", "2").Has("Node.Memory", "1073741824").Has("Node.Labels.zone", "eu")
	}
}
