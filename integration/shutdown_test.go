package integration

import (
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

func TestStoppingManagerFinishesRequestsAndCutsEndlessStreams(t *testing.T) {
	t.Parallel()
	addr := rig.NewAddress(t).String()
	c := rig.NewGossipCluster(t, 1, "--metrics-addr", addr, "--shutdown-timeout", "10m")
	c.Run("--name web -i busybox cat")
	c.Engines[0].Hang(simengine.ContainerCreate)
	created := rig.InBackground(t, func() rig.Answer { return c.TryCreate("--name slow") })
	await.Equal(t, "creates at the engine", 2, func() int { return c.Engines[0].Requests(simengine.ContainerCreate) })
	logs := c.Open("GET /containers/web/logs?follow=1&stdout=1")
	attached := c.Hijack(rig.WithUpgrade, "POST /containers/web/attach?stream=1&stdin=1&stdout=1")

	c.Interrupt()
	equal(t, "the end of the logs", logs.Rest().Status, 0)
	equal(t, "what the attach got", attached.Converse("still there").Stdout(), "still there")
	equal(t, "readiness", rig.Dial(t, "tcp://"+addr, nil).Call("GET /readyz").Is(503).Body, "the manager is stopping\n")
	c.Engines[0].Resume()
	created().Is(201)
	c.Output()
}

func TestStoppingAgentFinishesCalls(t *testing.T) {
	t.Parallel()
	c, engine := rig.NewGossipCluster(t, 0), rig.NewEngine(t, simengine.Options{Name: "n1"})
	agent := rig.Join(t, c.JoinURL(), engine, "--shutdown-timeout", "10m", "--debug")
	c.AwaitHealthy(1)
	id := c.Create("")
	engine.Hang(simengine.ContainerStart)
	started := rig.InBackground(t, func() rig.Answer { return c.Call("POST /containers/%s/start", id) })
	await.Equal(t, "starts at the engine", 1, func() int { return engine.Requests(simengine.ContainerStart) })

	agent.Interrupt()
	agent.AwaitLog("Finishing the calls")
	engine.Resume()
	started().Is(204)
	agent.Output()
}
