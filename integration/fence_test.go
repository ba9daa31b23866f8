package integration

import (
	"testing"
	"time"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/agent/fence"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

const fencedOnN1 = movableOnN1 + "-l shoal.fence=true "

func TestFencedContainerStopsWithoutAPrimaryAndResumes(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2))
	n1 := c.Engines[0]
	id := c.Run(fencedOnN1 + "--name fenced")
	c.Run(fencedOnN1 + "--name stopped")
	c.Call("POST /containers/stopped/stop").Is(204)
	c.Run(movableOnN1 + "--name unfenced")
	c.Call(`POST /containers/fenced/update {"RestartPolicy":{"Name":"always"}}`).Refuses(400, "--restart", "shoal.fence")

	c.Stop()
	c.Agents[0].Stop() // its next run must find the container by itself
	c.Agents[0].Start()
	c.awaitContents(n1, "fenced:exited", "stopped:exited", "unfenced:running")
	c.Agents[0].Stop() // and the one after must know that it was killed
	c.Agents[0].Start()
	c.Start()
	c.awaitOn("fenced", "n1", "running").Has("Id", id)
	equal(t, "what n1 has", contents(n1), "fenced:running stopped:exited unfenced:running")
}

func TestFencedContainerStaysWhileItMayRun(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, shortGrace...))
	n1, n2 := c.Engines[0], c.Engines[1]
	id := c.Run(fencedOnN1 + "--name fenced --pid host") // The files of such a one stay with its original.
	c.Run(movableOnN1 + "--name unfenced")

	// An agent that cannot reach its engine cannot stop anything, and neither can one that is stopped.
	c.TakeDown(n1)
	c.awaitContents(n2, "unfenced:running")
	c.awaitHeld("fenced", "it is fenced")
	c.Agents[0].Stop()
	c.awaitHeld("fenced", "no manager has seen it stop")
	c.Call("DELETE /nodes/n1").Refuses(409, "may still run", "fenced", "--force")
	equal(t, "what n2 has", contents(n2), "unfenced:running")

	n1.Listen()
	c.Agents[0].Start()
	c.awaitOn("fenced", "n1", "running").Has("Id", id)

	// A drain need not wait for the node to be silent, since it stops the original first.
	c.setAvailability("n1", "drain")
	c.awaitOn("fenced", "n2", "running").Has("Id", id)
	c.Call("POST /containers/%s/start", c.awaitOriginal("fenced")).Refuses(409, "must not run again")
}

func TestFencedContainerMovesOnceItsKillIsSeen(t *testing.T) {
	t.Parallel()
	c := tasks(t, rig.NewGossipCluster(t, 2, shortGrace...))
	c.Run(fencedOnN1 + "--name fenced")
	c.Engines[0].Direct().Call("POST /containers/fenced/kill").Is(204) // as its agent would
	await.Equal(t, "exited containers", "fenced", func() string { return c.Names("status=exited") })
	c.Agents[0].Stop()
	silent := time.Now()

	replacement := c.awaitOn("fenced", "n2", "running")
	if waited := timeAt(t, replacement, "State.StartedAt").Sub(silent); waited < fence.Lease {
		t.Errorf("the replacement started %s after the agent's last word", waited)
	}
}
