package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/observe/report"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func (c *taskCluster) plan() (moves []report.Move) {
	c.t.Helper()
	rig.Check(c.t, json.Unmarshal([]byte(c.Call("GET /shoal/v1/rebalance").Is(200).Body), &moves))
	return moves
}

func (c *taskCluster) move(move report.Move) rig.Answer {
	body, _ := json.Marshal(move) // plain data
	return c.Call("POST /shoal/v1/moves %s", body)
}

func TestRebalanceOntoANewNode(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2))
	db := c.Run(movable + "--name db -v data:/d")
	for i := range 12 {
		c.Run(movable+"--name w%02d", i)
	}
	equal(t, "the plan for an even cluster", len(c.plan()), 0)
	n3 := rig.NewEngine(t, simengine.Options{Name: "n3"})
	c.Engines = append(c.Engines, n3)
	rig.Join(t, c.JoinURL(), n3)
	c.AwaitHealthy(3)

	plan := c.plan()
	equal(t, "moves", len(plan), 4)
	equal(t, "a second plan", c.plan(), plan)
	equal(t, "containers per engine after planning", sortedHoldings(c.Cluster), []int{0, 6, 7})
	for i, move := range plan {
		c.move(move).Is(204)
		c.Inspect(move.Container).Has("Node.Name", "n3").Has("State.Status", "running").Has(swarmIDPath, move.SwarmID)
		equal(t, "containers on n3", len(n3.Containers()), i+1)
		equal(t, "running containers", len(c.List("status=running")), 13)
	}
	await.Equal(t, "containers per engine", "[4 4 5]", func() string { return fmt.Sprint(sortedHoldings(c.Cluster)) })
	c.Inspect("db").Has("Id", db)
	equal(t, "the plan afterwards", len(c.plan()), 0)
	c.move(plan[0]).Refuses(409, "no longer on node "+plan[0].From)
}

func TestRebalanceSettlesInOnePlan(t *testing.T) {
	t.Parallel()
	// From 4, 7 and 1, either takes three moves. Nine fill a node.
	for strategy, want := range map[string][]int{"spread": {4, 4, 4}, "binpack": {3, 9, 0}} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, smallCluster(t, 3, "--strategy", strategy))
			for range 4 { // These must not make n1 seem the fullest.
				c.Call("POST /containers/%s/stop", c.Run("-e constraint:node==n1")).Is(204)
			}
			for _, e := range c.Engines {
				c.setAvailability(e.Name(), "pause")
			}
			for node, n := range map[string]int{"n1": 4, "n2": 7, "n3": 1} {
				c.setAvailability(node, "active")
				runMany(c.Cluster, n, movable)
				c.setAvailability(node, "pause")
			}
			for _, e := range c.Engines {
				c.setAvailability(e.Name(), "active")
			}

			plan := c.plan()
			equal(t, "moves", len(plan), 3)
			for _, move := range plan {
				c.move(move).Is(204)
			}
			var running []int
			for _, e := range c.Engines {
				running = append(running, len(e.Direct().List("status=running")))
			}
			equal(t, "running containers per engine", running, want)
			equal(t, "the plan afterwards", c.plan(), []report.Move{})
		})
	}
}

func TestRebalanceStaysOffANodeThatIsLowOnMemory(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2))
	c.Agents[1].Host.SetLoad(0, 95)
	awaitLoss(t, c.Cluster, "n2", "memory")
	equal(t, "containers", runMany(c.Cluster, 4, movable), map[string]int{"n1": 4})
	equal(t, "the plan", c.plan(), []report.Move{})

	c.Agents[1].Host.SetLoad(0, 5)
	await.Equal(t, "moves once it has memory", 2, func() int { return len(c.plan()) })
}

func TestRebalanceLeavesWhatIsHeldOrAsked(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	c.setAvailability("n2", "pause")
	c.Run("--name plain")
	c.Create(movable + "--name idle")
	c.Run(movableOnN1 + "--name fond")
	c.Run(movable + "--name base")
	c.Run(movable + "--name sidecar --ipc container:base")
	c.Run(movable + "--name free")
	equal(t, "moves to a paused node", len(c.plan()), 0)
	c.setAvailability("n2", "active")

	free := report.Move{Container: "free", SwarmID: c.Inspect("free").Get(swarmIDPath), From: "n1", To: "n2"}
	equal(t, "the plan", c.plan(), []report.Move{free})
	c.move(report.Move{Container: "base", SwarmID: c.Inspect("base").Get(swarmIDPath), From: "n1", To: "n2"}).
		Refuses(409, "cannot move")
	c.move(report.Move{Container: "free", SwarmID: free.SwarmID, From: "n1", To: "n1"}).Refuses(400, "on node n1 already")
	c.move(report.Move{Container: "free", SwarmID: free.SwarmID, From: "n1", To: "n9"}).Refuses(404, "n9")
	c.Call("POST /shoal/v1/moves []").Refuses(400, "JSON")

	c.Engines[1].Intercept(refuseStarts)
	c.move(free).Refuses(500, "the move was undone", "no such device")
	c.Inspect("free").Has("Node.Name", "n1").Has("State.Status", "running")
	c.awaitContents(c.Engines[1])
}

func TestMoveFailsIfTheReplacementIsUnhealthy(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	n2 := c.Engines[1]
	swarmID := c.Inspect(c.Run(movableOnN1 + "--name web")).Get(swarmIDPath)
	n2.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, "/start") {
			return false
		}
		n2.ServeHTTP(w, r) // the answer leaves when this returns
		return n2.SetHealth("web", container.Starting) == nil
	})
	answer := rig.InBackground(t, func() rig.Answer {
		return c.move(report.Move{Container: "web", SwarmID: swarmID, From: "n1", To: "n2"})
	})
	await.Equal(t, "starting containers", "web", func() string { return c.Names("health=starting") })
	rig.Check(t, n2.SetHealth("web", container.Unhealthy))
	answer().Refuses(503, "not healthy there")
}
