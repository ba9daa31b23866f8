package integration

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoal-cluster/shoal/integration/internal/rig"
	"github.com/shoal-cluster/shoal/internal/testkit/await"
	"github.com/shoal-cluster/shoal/internal/testkit/simengine"
)

// anotherService ends a run line whose container is no replica of the usual one.
const anotherService = " busybox sleep 9999"

func TestGatewayPortStaysWithItsService(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	c := rig.NewCluster(t, 2, flags...)
	serveNames(t, c.Engines)
	c.Run(site + "--name first -e constraint:node==n2")
	mentions(t, "the warning", c.TryCreate(site+"--name second"+anotherService).Is(201).Get("Warnings.0"),
		"container first on n2 has the port")
	c.Call("POST /containers/second/start").Is(204)
	equal(t, "answers", gate.answers(), map[string]int{"n2": 6})

	c.Call("POST /containers/first/restart").Is(204) // so that the other has run for longer
	await.Equal(t, "whether the port's service is recorded", true, func() bool {
		data, _ := os.ReadFile(filepath.Join(c.Manager.Dir, "gateway.json"))
		return strings.Contains(string(data), "18080")
	})
	for range 2 {
		c.Stop()
		c.Start()
		c.AwaitHealthy(2)
		await.Equal(t, "the answers after the manager's restart", 6, func() int { return gate.answers()["n2"] })
	}

	for _, step := range [][2]string{
		{"first/stop", "refused"},
		{"first/start", "n2"},
		{"second/restart", "n2"},
		{"first/stop", "refused"},
		{"second/stop", "refused"},
		{"second/start", "n1"},
		{"first/start", "n1"},
	} {
		c.Call("POST /containers/%s", step[0]).Is(204)
		equal(t, "after "+step[0], gate.answers(), map[string]int{step[1]: 6})
	}
	c.Remove("second")
	equal(t, "once the other is removed", gate.answer(), "n2")
}

// Each is given an anonymous volume, as the image of a database would ask for.
func TestDatabasesOfOneImageDoNotShareAPort(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t, shortGrace...)
	c := tasks(t, rig.NewCluster(t, 3, flags...))
	serveNames(t, c.Engines)
	c.Run(movableOnN1 + site + "--name first -v :/data -l shoal.volumes=disposable")
	c.Run(site + "-v :/data -e constraint:node==n2")
	equal(t, "answers", gate.answers(), map[string]int{"n1": 6})

	c.TakeDown(c.Engines[0])
	c.awaitOn("first", "n3", "running")
	await.Equal(t, "the answers of the replacement", 6, func() int { return gate.answers()["n3"] })
}

func TestOwnEngineDoesNotTakeAnotherServicesPort(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t, "--engine", rig.NewEngine(t, simengine.Options{Name: "own"}).URL())
	m := rig.NewManager(t, flags...)
	url := m.JoinURL()
	m.Start()
	agent := rig.Join(t, url, rig.NewEngine(t, simengine.Options{Name: "other"}))
	rig.Join(t, url, rig.NewEngine(t, simengine.Options{Name: "third"}))
	m.AwaitHealthy(3)
	siteAt(t, agent.Gossip.Addr()).serve("other")
	m.Run(site + "--name first -e constraint:node==other")
	m.Run("-e constraint:node==third")
	equal(t, "the node, though the manager's is emptier", m.NodeOf(m.Run(site+anotherService)), "third")

	m.Create(site + "--name second -e constraint:node==own" + anotherService)
	m.Call("POST /containers/second/start").Refuses(409, "port 18080", "container first on other")
	equal(t, "answers", gate.answers(), map[string]int{"other": 6})
}

func TestLoopbackPortOpensOnlyWhereItsClientIs(t *testing.T) {
	t.Parallel()
	gate, flags := newGateway(t)
	c := rig.NewGossipCluster(t, 1, flags...)
	gates := map[*rig.Manager]endpoint{c.Manager: gate}
	for range 2 {
		gate, flags = newGateway(t)
		gates[c.AddManagers(1, flags...)[0]] = gate
	}
	_, replicas := c.Roles()
	ip := rig.NewAddress(t).Addr()
	siteAt(t, ip).serve("private")
	const direct, public = sitePort + 1, sitePort + 2
	replicas[0].Run("-p %s:%d:80 -l shoal.client=forged", ip, sitePort)
	c.Engines[0].Direct().Run("-p %s:%d:80", ip, direct)
	c.Engines[0].Direct().Run("-p %d:80", public)

	for manager, gate := range gates {
		answerAt := func(port uint16) string { return endpoint{t, netip.AddrPortFrom(gate.at.Addr(), port)}.answer() }
		await.Equal(t, "the answer of the port that was published last", "reset", func() string { return answerAt(public) })
		want := map[bool]string{true: "private", false: "refused"}[manager == replicas[0]]
		equal(t, fmt.Sprint("the answer at ", gate.at), gate.answer(), want)
		equal(t, "the answer of a port that was published on the node itself", answerAt(direct), "refused")
	}
}
