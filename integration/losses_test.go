package integration

import (
	"net/http"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// reinstall puts an empty engine with a new ID at e's address, which must not be listening.
func reinstall(t *testing.T, e *rig.Engine) {
	t.Helper()
	fresh := simengine.New(simengine.Options{Name: e.Name()})
	t.Cleanup(fresh.Close)
	e.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		fresh.ServeHTTP(w, r)
		return true
	})
	e.Listen()
}

func TestServiceOutlivesItsEngine(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{"running", "stopped"} {
		t.Run(manager, func(t *testing.T) {
			t.Parallel()
			c := tasks(t, rig.NewCluster(t, 2, "--reschedule-grace", "1h"))
			n1 := c.Engines[0]
			web := c.Run(movable + "--name web -e constraint:node==n1")
			c.Run(movable + "--name sidecar --network container:web")
			c.Run(movableOnN1 + "--name stopped")
			c.Call("POST /containers/stopped/stop").Is(204)
			c.Run(movableOnN1 + "--name db -v data:/d")

			if manager == "stopped" {
				c.Stop()
			}
			n1.StopListening()
			reinstall(t, n1)
			if manager == "stopped" {
				c.Start()
			}
			c.awaitOn("sidecar", "n1", "running")
			c.awaitOn("web", "n1", "running").Has(`Config.Labels.shoal\.replaces`, web)
			c.awaitOn("stopped", "n1", "created")

			// It must not start on an empty volume, nor vanish without a word.
			c.awaitHeld("db", "the engine of node n1 was replaced")
			c.Call("POST /containers/db/start").Refuses(503, "was replaced", "volume data")
			c.Remove("db")
			await.Equal(t, "held", "", c.held)
			c.Create("--name db")
		})
	}
}

func TestRemovalOfANodeNamesItsOnlyCopies(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 3))
	c.Engines[1].PreloadImages("billing:1")
	c.Engines[1].Direct().Call("POST /images/billing:1/tag?repo=billing&tag=2").Is(201)
	await.Equal(t, "inspecting the image", 200, func() int { return c.Call("GET /images/billing:2/json").Status })
	c.Remove(c.Run("-e constraint:node==n2 -v ledger:/d"))
	c.Agents[1].Stop()
	c.Agents[2].Stop()
	c.AwaitHealthy(1)

	c.Call("DELETE /nodes/n3").Is(200) // n1 has its image too
	c.Call("DELETE /nodes/n2").Refuses(409, "images: billing:1, billing:2;", "volumes: ledger.", "--force")
	restartWith(c.Cluster, 1)
	c.Call("DELETE /nodes/n2").Refuses(409, "images: billing:1, billing:2;", "volumes: ledger.")
	c.Call("DELETE /nodes/n2?force=1").Is(200)
}

func TestRestoreGoesByTheEngines(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	for _, name := range []string{"removed", "stopped", "kept"} {
		c.Run(movableOnN1+"--name %s", name)
	}
	file := takeBackup(t, c.Manager)
	c.Remove("removed")
	c.Call(`POST /containers/kept/update {"Memory":536870912,"MemorySwap":-1,"RestartPolicy":{"Name":"always"}}`).Is(200)
	c.Call("POST /containers/stopped/stop").Is(204)
	c.Stop()

	n1.StopListening()
	c.Manager = restoreElsewhere(t, file, append([]string{rig.NodesURL(c.Engines...)}, shortGrace...)...)
	for _, name := range []string{"removed", "stopped", "kept"} {
		c.awaitHeld(name, "since the backup")
	}
	equal(t, "what n2 has", contents(n2), "")

	c.BringBack(n1)
	await.Equal(t, "the tasks", "2", func() string { return storedState(c.Manager, "wards.wards.@values.#") })
	await.Equal(t, "the unconfirmed tasks", "[]", func() string {
		return storedState(c.Manager, "wards.wards.@values.#.doubted")
	})
	c.TakeDown(n1)
	c.awaitContents(n2, "stopped:created", "kept:running")
	c.awaitOn("kept", "n2", "running").Has("HostConfig.Memory", "536870912").Has("HostConfig.RestartPolicy.Name", "always")
}

func TestRestoreWaitsForTheNodeThatAContainerMovedTo(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(movableOnN1 + "--name web")
	file := takeBackup(t, c.Manager)
	c.setAvailability("n1", "drain")
	c.awaitContents(n1, superseded("web", id))
	c.awaitOn("web", "n2", "running")
	moved := n2.Direct().Inspect("web").Get("Id")
	c.Stop()

	n2.StopListening()
	c.Manager = restoreElsewhere(t, file, append([]string{rig.NodesURL(c.Engines...)}, shortGrace...)...)
	c.awaitHeld("web", "node n2 has not been read")
	c.BringBack(n2)
	await.Equal(t, "the container on record", `["`+moved+`"]`, func() string {
		return storedState(c.Manager, "wards.wards.@values.#.container")
	})
	equal(t, "where web runs", enginesRunning(c.Engines, "web"), "n2")
	c.Inspect("web").Has("Id", id)
}

func TestRestoreFindsATaskThatHasMovedTwiceSince(t *testing.T) {
	t.Parallel()
	c, web := withWriter(t, 3, shortGrace...)
	awaitRemembered(t, c.Manager, c.Agents)
	file := takeBackup(t, c.Manager)
	for i, node := range []string{"n2", "n3"} {
		c.setAvailability(c.Engines[i].Name(), "drain")
		c.awaitOn("web", node, "running")
		c.awaitContents(c.Engines[i])
	}
	moved := c.Engines[2].Direct().Inspect("web").Get("Id")
	c.Stop()

	c.Manager = restoreElsewhere(t, file, shortGrace...)
	await.Equal(t, "the container on record", moved, func() string {
		return storedState(c.Manager, "wards.wards.@values.0.container")
	})
	web.awaitWhole("n3", "running")
	equal(t, "containers per engine", c.Holdings(), []int{0, 0, 1})
}

func TestRestoreDoesNotStartWhatARemovedNodeHad(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, shortGrace...))
	c.Run(movableOnN1 + "--name web")
	awaitRemembered(t, c.Manager, c.Agents)
	file := takeBackup(t, c.Manager)
	c.Stop()
	c.Agents[0].Stop()

	c.Manager = restoreElsewhere(t, file, shortGrace...)
	c.awaitHeld("web", "since the backup")
	c.Call("DELETE /nodes/n1").Is(200)
	c.awaitUnstartedOnN2("web")
}
