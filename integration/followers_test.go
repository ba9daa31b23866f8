package integration

import (
	"testing"

	"github.com/docker/go-units"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

const attachAll = "POST /containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1"

// passAround moves a container to each of the nodes in turn.
func passAround(t *testing.T, c *rig.Cluster, ref string, nodes ...string) {
	t.Helper()
	for _, node := range nodes {
		c.Call("POST /shoal/v1/containers/%s/move?node=%s", ref, node).Is(200)
		equal(t, "the node after a move", c.NodeOf(ref), node)
	}
}

func TestAttachAndWaitFollowAContainerThatAnotherClientMoves(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 3)
	for _, upgrade := range []bool{true, false} {
		id := c.Create("-i --rm -e constraint:node==~n1 busybox sh -c 'cat; exit 4'")
		stream := c.Hijack(upgrade, attachAll, id)
		conversation := rig.InBackground(t, func() string { return stream.Converse("sent early\n").Stdout() })
		exit := c.Open("POST /containers/%s/wait?condition=next-exit", id)
		removal := c.Open("POST /containers/%s/wait?condition=removed", id)

		passAround(t, c, id, "n2", "n3", "n1")
		c.Call("POST /containers/%s/start", id).Is(204)
		equal(t, "the output", conversation(), "sent early\n")
		exit.Rest().Is(200).Has("StatusCode", "4")
		removal.Rest().Is(200).Has("StatusCode", "4")
	}
}

func TestAttachAndWaitFollowAContainerThatItsStartMoves(t *testing.T) {
	t.Parallel()
	c := &rig.Cluster{Manager: rig.NewManager(t), Engines: rig.NewEngines(t, 2, simengine.Options{Memory: 2 * units.GiB})}
	url := c.JoinURL()
	c.Start()
	for _, e := range c.Engines {
		rig.Join(t, url, e)
	}
	c.AwaitHealthy(2)
	output, code := c.RunAttached("first\n", "-i --name job -m 1500m -e constraint:node==~n1 busybox sh -c 'cat; exit 4'")
	equal(t, "the first run", output+code, "first\n4")
	c.Run("-m 1500m -e constraint:node==n1")

	stream := c.Hijack(rig.WithUpgrade, attachAll+"&logs=1", "job")
	exit := c.Open("POST /containers/job/wait?condition=next-exit")
	c.Call("POST /containers/job/start").Is(204)
	equal(t, "the output", stream.Converse("second\n").Stdout(), "first\nsecond\n")
	exit.Rest().Is(200).Has("StatusCode", "4")
	equal(t, "the node", c.NodeOf("job"), "n2")
}

func TestWaitsGiveTheExitCodeFromBeforeAMove(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 2)
	id := c.Create("-e constraint:node==~n1 busybox sh -c 'echo said; exit 4'")
	sinceBeforeTheRun := c.Open("POST /containers/%s/wait?condition=removed", id)
	c.Call("POST /containers/%s/start", id).Is(204)
	c.Call("POST /containers/%s/wait", id).Has("StatusCode", "4")
	passAround(t, c, id, "n2")

	c.Call("POST /containers/%s/wait?condition=not-running", id).Has("StatusCode", "4")
	logs := c.Hijack(rig.WithUpgrade, "POST /containers/%s/attach?logs=1&stdout=1", id)
	equal(t, "an attach with logs", logs.Converse("").Stdout(), "said\n")
	sinceTheMove := c.Open("POST /containers/%s/wait?condition=removed", id)
	c.Remove(id)
	sinceBeforeTheRun.Rest().Has("StatusCode", "4")
	sinceTheMove.Rest().Has("StatusCode", "4")
	await.Equal(t, "the containers that are left", 0, func() int { return c.Holdings()[0] + c.Holdings()[1] })
}
