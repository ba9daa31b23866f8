package integration

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestHungEngineStallsOnlyItsOwnCalls(t *testing.T) {
	t.Parallel()
	// The manager never gives up on n2, so a call that waited for it would never end.
	c := rig.NewGossipCluster(t, 3, "--engine-failure-retry", "1000")
	n2 := c.Engines[1]
	c.Run("--name well -e constraint:node==n1")
	c.Run("--name sick -e constraint:node==n2")
	n2.Hang()
	stuck := rig.InBackground(t, func() rig.Answer { return c.TryCreate("-e constraint:node==n2") })
	await.Equal(t, "creates at n2", 2, func() int { return n2.Requests(simengine.ContainerCreate) })

	equal(t, "the list", c.Names(), "sick well")
	c.Call("GET /images/json").Is(200).Has("#", "1")
	c.Call("GET /info").Is(200)
	c.Run("-e constraint:node!=n2")
	c.Remove("well")

	n2.Resume()
	stuck().Is(201)
}

func TestHungEngineGetsNoWorkThoughItsAgentGossips(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 3)
	n2 := c.Engines[1]
	c.Run("--name sick -e constraint:node==n2")
	n2.Hang()
	c.Call("POST /containers/sick/stop").Refuses(503, "n2")
	c.AwaitState("n2", rig.Unhealthy)
	for range 6 {
		c.Run("")
	}
	equal(t, "creates at n2", n2.Requests(simengine.ContainerCreate), 1)

	n2.Resume()
	c.AwaitState("n2", rig.Healthy)
	equal(t, "the node of the next container", c.NodeOf(c.Run("")), "n2")
}

func TestNodeStatesShowTheLastError(t *testing.T) {
	t.Parallel()
	engine := rig.NewEngine(t, simengine.Options{Name: "n1"})
	engine.StopListening()
	m := rig.NewManager(t, rig.NodesURL(engine))
	m.Start()
	awaitRefused := func(name, state string) {
		t.Helper()
		await.Equal(t, name+" is "+state+" for a refused connection", true, func() bool {
			node := m.Node(name)
			return node.Rows["Status"] == state && strings.Contains(node.Rows["Error"], "connection refused")
		})
		equal(t, "the address", m.Node(name).Addr, engine.Addr.String())
	}
	awaitRefused("(unknown)", rig.Pending)
	m.TryCreate("").Refuses(503, noFit)

	engine.Listen()
	m.AwaitState("n1", rig.Healthy)
	equal(t, "the error of a Healthy node", m.Node("n1").Rows["Error"], "")

	engine.StopListening()
	awaitRefused("n1", rig.Unhealthy)
}

func TestAgentWithoutItsEngineIsUnhealthy(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.TakeDown(c.Engines[0])
	c.TryCreate("").Refuses(503, noFit+"0/1 nodes fit: 1 is unhealthy")

	c.BringBack(c.Engines[0])
	c.Run("")
}

func TestContainersOfAnUnhealthyNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2)
	c.Run("--name one -e constraint:node==n2")
	c.TakeDown(c.Engines[1])

	running, err := c.Docker.ContainerList(t.Context(), container.ListOptions{})
	rig.Check(t, err)
	equal(t, "the length of docker ps", len(running), 0)
	c.Call("GET /containers/json?all=1").Has("#.Status", `["Host Down"]`)
	c.TryCreate("--name one").Refuses(409, nameInUse)
	for _, call := range []string{
		"GET /containers/one/json",
		"GET /containers/one/logs?stdout=1",
		"POST /containers/one/stop",
		"POST /containers/one/rename?name=two",
		`POST /containers/one/exec {"Cmd":["true"]}`,
		"DELETE /containers/one?force=1",
	} {
		c.Call("%s", call).Refuses(503, "n2")
	}
}

func TestInfoAddsTheNodesUp(t *testing.T) {
	t.Parallel()
	c := rig.Manage(t, rig.NewEngines(t, 3, simengine.Options{Labels: map[string]string{"zone": "eu"}}),
		"--cluster-opt", "swarm.overcommit=0")
	c.Run("-m 1g --cpus 1 -e constraint:node==n2")
	c.Create("-e constraint:node==n2")

	c.Call("GET /info").
		Has("Containers", "2").Has("ContainersRunning", "1").Has("NCPU", "12").Has("MemTotal", "25769803776").
		Has(`SystemStatus.#(0=="Strategy").1`, "spread").Has(`SystemStatus.#(0=="Nodes").1`, "3")
	rows := c.Node("n2").Rows
	equal(t, "Containers", rows["Containers"], "2 (1 Running, 0 Paused, 1 Stopped)")
	equal(t, "Reserved CPUs", rows["Reserved CPUs"], "1 / 4")
	equal(t, "Reserved Memory", rows["Reserved Memory"], "1 GiB / 8 GiB")
	equal(t, "Labels", rows["Labels"],
		"kernelversion=6.1.0-simulated, operatingsystem=Simulated, ostype=linux, storagedriver=overlay2, zone=eu")
	equal(t, "ServerVersion", rows["ServerVersion"], "28.5.2")
}

func TestCreateGoesElsewhereWhenItsNodeHasJustDied(t *testing.T) {
	t.Parallel()
	// With so many failures allowed, the dead node keeps looking the best.
	c := rig.NewGossipCluster(t, 2, "--engine-failure-retry", "1000")
	c.Engines[0].StopListening()
	await.Equal(t, "n1 has an error", true, func() bool { return c.Node("n1").Rows["Error"] != "" })
	equal(t, "the node", c.NodeOf(c.Run("--name one -e constraint:node==~n1")), "n2")
}

func TestStreamFromALostNodeDoesNotEndAsIfComplete(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	c.Run("--name job")
	wait, logs := c.Open("POST /containers/job/wait"), c.Open("GET /containers/job/logs?follow=1&stdout=1")
	c.Engines[0].StopListening()

	if answer := wait.Rest(); answer.Status != 0 && answer.Get("Error.Message") == "" {
		t.Errorf("wait ended with %q, which a client takes for an exit", answer.Body)
	}
	if answer := logs.Rest(); answer.Status != 0 {
		t.Errorf("logs ended in good order, with %q", answer.Body)
	}
}
