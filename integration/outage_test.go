package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestReschedulingAcrossARestartOfTheOnlyManager(t *testing.T) {
	t.Parallel()
	c := tasks(t, smallCluster(t, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	web := c.Run(movableOnN1 + "--name web -m 2g")
	c.Run(movableOnN1 + "--name db -v data:/d")
	plain := c.Run("--name plain -e constraint:node==n1")
	c.Run("--name holder -m 1g")

	c.Stop()
	n1.StopListening()
	c.Start()
	c.TryCreate("--name web").Refuses(409, "already in use", web)
	c.TryCreate("--name db").Refuses(409, "already in use")
	c.Call("GET /containers/db/json").Refuses(503, "unhealthy node n1", "volume data")
	c.awaitHeld("web", "lacks memory")
	c.Remove("holder")
	c.awaitOn("web", "n2", "running")
	c.TryCreate("--name plain").Refuses(409, "already in use", plain, "n1")

	restartWith(c.Cluster, 1) // it must remember what to remove from n1
	c.BringBack(n1)
	c.awaitContents(n1, superseded("web", web), "db:running", "plain:running")
	c.awaitContents(n2, "web:running")
	c.Inspect("plain").Has("Id", plain)
}

func TestNameOnAnUnreadNodeIsNotTakenForTheBeginningOfAnID(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	name := c.Run("--name bystander -e constraint:node==n2")[:2]
	c.Run(movableOnN1+"-v data:/d --name %s", name)

	c.Stop()
	loseViews(t, c.Manager)
	c.Engines[0].StopListening()
	c.Start()
	c.awaitOn("bystander", "n2", "running")
	c.Call("DELETE /containers/%s?force=1", name).Refuses(503, "away")
	c.TryCreate("--volumes-from %s", name).Refuses(503, "away")
	c.awaitContents(c.Engines[1], "bystander:running")
}

func TestNewNodeKeepsItsClashingNames(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, shortGrace...))
	n2, n3 := c.Engines[1], rig.NewEngine(t, simengine.Options{Name: "n3"})
	n3.Direct().Run("--name web")
	c.Agents[1].Stop()
	c.AwaitHealthy(1)
	away := n2.Direct().Run("--name db")
	c.Run("--name web")
	c.Run("--name db")
	rig.Join(t, c.JoinURL(), n3)
	c.AwaitState("n3", rig.Healthy)

	// One round renames all that it is going to.
	c.Agents[1].Start()
	c.awaitContents(n2, "db-displaced-"+away[:12]+":running")
	equal(t, "what n3 has", contents(n3), "web:running")
	c.Call("GET /containers/web/json").Refuses(400, "n1/web or n3/web")
}

func TestRenameThatNoManagerSawGivesWay(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, shortGrace...))
	away := c.Run("--name old -e constraint:node==n2")
	c.Agents[1].Stop()
	c.AwaitHealthy(1)
	c.Engines[1].Direct().Call("POST /containers/old/rename?name=db").Is(204)
	c.Run("--name db")

	c.Agents[1].Start()
	c.awaitContents(c.Engines[1], "db-displaced-"+away[:12]+":running")
	equal(t, "what n1 has", contents(c.Engines[0]), "db:running")
}

func TestManagerStopsInTheMiddleOfAMove(t *testing.T) {
	t.Parallel()
	for name, route := range map[string]simengine.Route{
		"create": simengine.ContainerCreate, "inspect": simengine.ContainerInspect, "start": simengine.ContainerStart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
			n1, n2 := c.Engines[0], c.Engines[1]
			id := c.Run(movableOnN1 + "--name web -m 1g")
			c.stall(n2, route, n1.StopListening)
			c.Stop()
			n2.Resume()
			c.Start()
			c.awaitOn("web", "n2", "running")
			equal(t, "what n2 has", contents(n2), "web:running")
			equal(t, "reserved on n2", c.ReservedMemory("n2"), "1 GiB")
			c.BringBack(n1)
			c.awaitContents(n1, superseded("web", id))
		})
	}
}

func TestLostAnswerLeavesOneReplacement(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 3, shortGrace...))
	c.Run(movableOnN1 + "--name web")
	c.Engines[1].LoseNextCreateAnswer()
	c.Engines[2].LoseNextCreateAnswer()
	c.TakeDown(c.Engines[0])
	await.Equal(t, "what n2 and n3 have", "web:running", func() string {
		return contents(c.Engines[1]) + contents(c.Engines[2])
	})
}

func TestNodeThatReturnsDuringAMoveKeepsItsContainer(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(movableOnN1 + "--name web")
	c.stall(n2, simengine.ContainerCreate, n1.StopListening)
	c.BringBack(n1)
	n2.Resume()
	await.Equal(t, "removals on n2", 1, func() int { return n2.Requests("DELETE /containers/{name}") })
	c.awaitContents(n2)
	c.awaitOn("web", "n1", "running").Has("Id", id)
	equal(t, "starts on n2", n2.Requests(simengine.ContainerStart), 0)
}

func TestThreeManagersMakeOneReplacement(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewManagedCluster(t, 3, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	first := c.Run(movableOnN1 + "--name web -p 80 -l tier=front")
	c.TakeDown(n1)
	second := c.awaitOn("web", "n2", "running").Has("Config.Labels.tier", "front")
	if second.Get("NetworkSettings.Ports.80/tcp.0.HostPort") == "" {
		t.Error("the replacement has no published port")
	}
	equal(t, "creates on n2", n2.Requests(simengine.ContainerCreate), 1)
	c.BringBack(n1)
	c.awaitContents(n1, superseded("web", first))

	// The primary goes too, in the middle of the next move.
	primary, replicas := c.Roles()
	c.stall(n1, simengine.ContainerStart, n2.StopListening)
	primary.Stop()
	n1.Resume()
	c.awaitContents(n1, superseded("web", first), "web:running")
	for _, m := range replicas {
		tasks(t, &rig.Cluster{Manager: m}).awaitOn("web", "n1", "running").Has(swarmIDPath, second.Get(swarmIDPath))
	}
}

func TestLossOfMostNodesMovesNothing(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 3, "--reschedule-grace", "3s"))
	n1, n2, n3 := c.Engines[0], c.Engines[1], c.Engines[2]
	c.Run(movableOnN1 + "--name one")
	two := c.Run(movable + "--name two -e constraint:node==~n2")
	n1.StopListening()
	n2.StopListening()
	c.awaitHeld("one", "2 of 3 nodes were lost at once")
	c.awaitHeld("two", "2 of 3 nodes were lost at once")
	equal(t, "containers per engine", c.Holdings(), []int{1, 1, 0})

	n2.Listen()
	c.awaitHeld("one", "only just come back")
	c.awaitContents(n3, "one:running") // n1 has had its grace
	c.Inspect("two").Has("Id", two)
}

func TestRestartOfAnAgentOrAnEngineMovesNothing(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2))
	n1 := c.Engines[0]
	id := c.Run(movableOnN1 + "--name web")
	c.Call(`POST /containers/web/update {"RestartPolicy":{"Name":"always"}}`).Is(200)

	c.Agents[0].Stop()
	c.awaitHeld("web", "it has 30s to recover")
	c.Agents[0].Start()
	c.awaitOn("web", "n1", "running").Has("Id", id)
	await.Equal(t, "held", "", c.held)

	n1.StopListening()
	n1.Restart()
	c.awaitHeld("web", "it has 30s to recover")
	c.BringBack(n1)
	c.awaitOn("web", "n1", "running").Has("Id", id)
	equal(t, "creates on n2", c.Engines[1].Requests(simengine.ContainerCreate), 0)
}

func TestRemovingADeadNode(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, "--reschedule-grace", "1h"))
	c.Run(movableOnN1 + "--name web")
	c.Run(movableOnN1 + "--name db -v data:/d")
	c.Run(movable + "--name pinned -e constraint:node==n1")
	c.Call("DELETE /nodes/n1").Refuses(409, "not down")
	c.Agents[0].Stop()
	c.awaitHeld("web", "1h0m0s to recover")
	c.Call("DELETE /containers/pinned?force=1").Refuses(503, "n1")

	c.Call("DELETE /nodes/n1?force=1").Is(200)
	c.awaitOn("web", "n2", "running")
	c.awaitHeld("pinned", "node==n1")
	await.Equal(t, "creating another db", 201, func() int { return c.TryCreate("--name db").Status })

	// It can never be placed, and must not keep its name for ever.
	c.TryCreate("--name pinned").Refuses(409, "already in use")
	c.Remove("pinned")
	c.Create("--name pinned")
}

// forge runs a container on e that passes for the replacement of another, and returns its ID.
func (c *taskCluster) forge(e *rig.Engine, name, swarmID string) (id string) {
	c.t.Helper()
	id = e.Direct().Run("--name forging -l com.docker.swarm.id=%s -l shoal.replaces=x", swarmID)
	e.Direct().Call("POST /containers/%s/rename?name=%s", id, name).Is(204)
	return id
}

func TestTwinTakesOverOnlyWhatCouldHaveMovedThere(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, "--reschedule-grace", "2s", "--engine-failure-retry", "2"))
	n1, n2 := c.Engines[0], c.Engines[1]
	web := c.Inspect(c.Run(movableOnN1 + "--name web")).Get(swarmIDPath)
	db := c.Inspect(c.Run(movableOnN1 + "--name db -v data:/d")).Get(swarmIDPath)
	pinned := c.Inspect(c.Run(movable + "--name pinned -e constraint:node==n1")).Get(swarmIDPath)

	early := superseded("web", c.forge(n2, "web", web))
	c.awaitContents(n2, early)
	equal(t, "what n1 has", contents(n1), "db:running pinned:running web:running")

	c.Stop()
	n1.StopListening()
	replacement := c.forge(n2, "web", web)
	anchored, barred := superseded("db", c.forge(n2, "db", db)), superseded("pinned", c.forge(n2, "pinned", pinned))
	c.Start()
	c.awaitContents(n2, early, anchored, barred, "web:running")
	await.Equal(t, "the container on record", replacement, func() string {
		return storedState(c.Manager, "wards.wards."+web+".container")
	})
}

func TestNodeReturnsUnderANewKey(t *testing.T) {
	t.Parallel()
	for _, old := range []string{"kept", "removed"} {
		t.Run(old, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, rig.NewGossipCluster(t, 2, shortGrace...))
			id := c.Run(movableOnN1 + "--name web")
			c.Agents[0].Stop()
			moved := c.awaitOn("web", "n2", "running").Get("Id")
			if old == "removed" {
				c.Call("DELETE /nodes/n1").Is(200)
			}
			rig.Join(t, c.JoinURL(), c.Engines[0])
			c.awaitContents(c.Engines[0], superseded("web", id))
			await.Equal(t, "the originals to clear up", "{}", func() string { return storedState(c.Manager, "wards.leftovers") })
			c.Inspect(id).Has("Node.Name", "n2")
			c.Inspect("web").Has("Id", moved).Has("State.Status", "running")
		})
	}
}

func TestTaskFollowsANewKeyOnlyOnceTheOldNodeIsLost(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, "--reschedule-grace", "1h"))
	c.Run(movableOnN1 + "--name web")
	c.Run(movableOnN1 + "--name db -v data:/d")
	before := storedState(c.Manager, "wards")
	c.Agents[0].Stop()
	c.AwaitState("n1", rig.Unhealthy)
	rig.Join(t, c.JoinURL(), c.Engines[0])
	c.AwaitHealthy(2)
	restartWith(c.Cluster, 2) // so that the reason is from a round that saw the new node
	c.awaitHeld("web", "not given up yet")
	equal(t, "tasks", storedState(c.Manager, "wards"), before)

	c.Call("DELETE /nodes/n1?force=1").Is(200)
	c.awaitHeld("db", "shoal adopt")
	await.Equal(t, "held", "db", c.held)
	equal(t, "containers per engine", c.Holdings(), []int{2, 0})
}
