package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestDrainMovesWhatItCanAndListsTheRest(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	n1, n2 := c.Engines[0], c.Engines[1]
	web := c.Run(movableOnN1 + "--name web")
	sidecar := c.Run(movable + "--name sidecar --network container:web")
	c.Create(movableOnN1 + "--name idle")
	c.Run(movableOnN1 + "--name db -v data:/d")
	c.Run(movableOnN1 + "--name watched")
	c.Run(movable + "--name watcher --pid container:watched -v logs:/l")
	c.Run(movableOnN1 + "--name cache")
	c.Run("--name plain --network container:cache")
	c.Run(movable + "--name pinned -e constraint:node==n1")

	c.setAvailability("n1", "drain")
	for name, reason := range map[string]string{
		"db": "volume data", "plain": "no reschedule policy", "cache": "plain depends on it",
		"watched": "watcher depends on it", "pinned": "node==n1",
	} {
		c.awaitHeld(name, reason)
	}
	c.awaitContents(n2, "web:running", "sidecar:running", "idle:created")
	c.awaitContents(n1, "db:running", "watched:running", "watcher:running", "cache:running",
		"plain:running", "pinned:running",
		superseded("web", web), superseded("sidecar", sidecar))
	equal(t, "held", c.held(), "cache db pinned plain watched watcher")
	equal(t, "the node of a new container", c.NodeOf(c.Run("-e constraint:node==~n1")), "n2")

	c.Remove("plain")
	c.awaitOn("cache", "n2", "running")
}

func TestDependentsHoldADrainButNotAForcedMove(t *testing.T) {
	t.Parallel()
	c := tasks(t, smallCluster(t, 3, shortGrace...))
	c.Run("-m 1g -e constraint:node==n2")
	c.Run("-m 1g -e constraint:node==n3")
	c.Run(movableOnN1 + "--name db")
	c.Run(movable + "--name app --network container:db")
	c.Run(movable + "--name pinned --pid container:app -e constraint:node==n1")
	c.Run(movableOnN1 + "--name cache -m 768m")
	c.Run(movable + "--name big --network container:cache -m 768m")
	web := c.Run(movableOnN1 + "--name web -e constraint:node!=~n3")
	sidecar := c.Run(movable + "--name sidecar --network container:web -e constraint:node!=n2")

	c.setAvailability("n1", "drain")
	c.awaitHeld("db", "constraints of its dependent pinned")
	c.awaitHeld("cache", "no room for its dependents")
	c.awaitOn("sidecar", "n3", "running")
	c.awaitContents(c.Engines[0], "db:running", "app:running", "pinned:running", "cache:running", "big:running",
		superseded("web", web), superseded("sidecar", sidecar))

	c.TakeDown(c.Engines[0])
	await.Equal(t, "running replacements", 5, func() int { return len(c.List("status=running", "label=shoal.replaces")) })
	c.awaitHeld("pinned", "node==n1")
}

func TestDrainStopsBeforeItStarts(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(movableOnN1 + "--name web -l shoal.volumes=disposable -v cache:/c")
	c.setAvailability("n1", "pause")
	c.TryCreate("-e constraint:node==n1").Refuses(503, noFit)
	equal(t, "held by a pause", c.held(), "")

	c.stall(n1, stopRoute, func() { c.setAvailability("n1", "drain") })
	equal(t, "what the engines have", []string{contents(n1), contents(n2)}, []string{"web:running", "web:created"})
	c.Inspect("web").Has(`Config.Labels.shoal\.replaces`, id)

	// The next manager carries on, and in the same order.
	c.stall(n1, stopRoute, func() { restartWith(c.Cluster, 2) })
	equal(t, "starts on n2", n2.Requests(simengine.ContainerStart), 0)
	n1.Resume()
	c.awaitContents(n2, "web:running")
	c.awaitContents(n1, superseded("web", id))
	equal(t, "volumes", volumesHeld(c.Cluster), []string{"cache", "cache"})
}

func TestDrainGoesBackIfTheReplacementWillNotStart(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(movableOnN1 + "--name web")
	n2.Intercept(refuseStarts)

	c.setAvailability("n1", "drain")
	c.awaitHeld("web", "the move was undone, as it does not start on node n2")
	c.awaitContents(n2)
	c.Inspect("web").Has("Id", id).Has("State.Status", "running")

	// Each try interrupts it, so the next is minutes away, unless the node is drained afresh.
	equal(t, "stops on n1", n1.Requests(stopRoute), 1)
	n2.Intercept(nil)
	c.setAvailability("n1", "active")
	await.Equal(t, "held", "", c.held)
	c.setAvailability("n1", "drain")
	c.awaitOn("web", "n2", "running")
}

func refuseStarts(w http.ResponseWriter, r *http.Request) bool {
	if !strings.HasSuffix(r.URL.Path, "/start") {
		return false
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusInternalServerError)
	_, _ = w.Write([]byte(`{"message":"no such device"}`)) // the manager may have gone
	return true
}

func TestNodeFailsWhileItIsDrained(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewCluster(t, 2, shortGrace...))
	n1 := c.Engines[0]
	id := c.Run(movableOnN1 + "--name web")
	c.stall(n1, stopRoute, func() { c.setAvailability("n1", "drain") })
	c.TakeDown(n1)
	c.awaitOn("web", "n2", "running")
	n1.Resume()
	c.BringBack(n1)
	c.awaitContents(n1, superseded("web", id))
}
