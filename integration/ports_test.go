package integration

import (
	"fmt"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
)

func TestHostPortIsGivenOutOncePerNode(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3)
	created := rig.AtOnce(3, func(int) rig.Answer { return c.TryCreate("-p 8888:80") })
	equal(t, "containers per engine", c.Holdings(), []int{1, 1, 1})
	c.TryCreate("-p 8888:80").Refuses(503, noFit+"0/3 nodes fit", "8888")

	for _, answer := range created {
		c.Call("POST /containers/%s/start", answer.Is(201).Get("Id")).Is(204)
	}
	c.TryCreate("-p 8888:80").Refuses(503, noFit+"0/3 nodes fit", "8888")

	freed := created[0].Get("Id")
	node := c.NodeOf(freed)
	c.Remove(freed)
	equal(t, "the node of the fourth", c.NodeOf(c.Run("-p 8888:80")), node)
}

func TestWhichPortsClash(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 1)
	for _, test := range []struct {
		held, wanted string
		status       int
	}{
		{"-p 53:53/tcp", "-p 53:53/udp", 201},
		{"-p 10.0.0.1:80:80", "-p 10.0.0.2:80:80", 201},
		{"-p 10.0.0.1:80:80", "-p 80:80", 503},
		{"-p 8000-8002:8000-8002", "-p 8001:80", 503},
		{"-p 8000:80", "-p 8000-8001:80", 201},
		{"-p 80", "-p 80", 201},
		{"-p 80", "-p 32768:80", 503}, // the port that the engine chose
		{"--network host -p 80", "--network host -p 80", 503},
		{"--network host -p 80", "-p 80:8080", 503},
	} {
		holder := c.Run("%s", test.held)
		answer := c.TryCreate("%s", test.wanted)
		equal(t, fmt.Sprintf("the status of %s beside %s", test.wanted, test.held), answer.Status, test.status)
		c.Remove(holder)
		if answer.Status == 201 {
			c.Remove(answer.Get("Id"))
		}
	}
}

func TestExitedContainerOnlyDiscouragesItsPort(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, "--strategy", "binpack")
	c.Run("--name old -p 8888:80 -e constraint:node==n1 busybox true")
	await.Equal(t, "the exited containers", "old", func() string { return c.Names("status=exited") })

	equal(t, "the first choice", c.NodeOf(c.Run("-p 8888:80")), "n2")
	equal(t, "the last resort", c.NodeOf(c.Run("-p 8888:80")), "n1")
}

func TestPortIsReportedAtItsNodesAddress(t *testing.T) {
	t.Parallel()
	c := rig.NewGossipCluster(t, 1)
	ip := c.Agents[0].Gossip.Addr().String()
	id := c.Run("-p 8888:80")

	c.Inspect(id).Has("NetworkSettings.Ports.80/tcp.0.HostIp", ip).Has("HostConfig.PortBindings.80/tcp.0.HostIp", "")
	c.Call("GET /containers/json").Has("0.Ports.0.IP", ip).Has("0.Ports.0.PublicPort", "8888")
}
